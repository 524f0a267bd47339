import pytest
from pydantic import ValidationError

from serai.host.settings import NodeSettings
from serai.model.node import HostVolume


def test_variables_are_read_as_operators_type_them(monkeypatch):
    monkeypatch.setenv("SERAI_RESERVED_PORTS", "22, 80 - 82,")
    monkeypatch.setenv("SERAI_RESERVED_CORES", "0")
    monkeypatch.setenv("SERAI_ATTRIBUTES", '{"gpu": true, "rack": 7}')
    monkeypatch.setenv("SERAI_HOST_VOLUMES", '{"data": "/srv", "certs": {"path": "/etc/ssl", "read_only": true}}')
    settings = NodeSettings()
    assert (settings.reserved.ports, settings.reserved.cores) == ((22, 80, 81, 82), (0,))
    assert settings.attributes == {"gpu": "true", "rack": "7"}
    assert settings.host_volumes == {
        "data": HostVolume(path="/srv"),
        "certs": HostVolume(path="/etc/ssl", read_only=True),
    }


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"reserved_ports": "90-80"}, '"90-80" is neither'),
        ({"reserved_ports": "1-99999999999"}, "up to 65535"),
        ({"node_pool": "all"}, "every pool"),
        ({"host_volumes": {"data": "srv"}}, "not absolute"),
        ({"host_volumes": {"data": {"path": "/srv", "readonly": True}}}, '"readonly" is not'),
        ({"min_dynamic_port": 40000}, "above max_dynamic_port"),
    ],
)
def test_a_bad_setting_is_refused_with_the_cause(values, cause):
    with pytest.raises(ValidationError, match=cause):
        NodeSettings(**values)
