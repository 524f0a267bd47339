"""Creating, changing and deleting dynamic host volumes, who may, and what keeps them."""

from pathlib import Path

import pytest

import serai
from serai.model.node import HostVolume
from serai.model.problem import SeraiError
from serai.model.volume import VolumeSpec
from serai.security.policy import parse_policy
from serai.security.rights import Caller
from serai.store.admin import dump, fsck
from serai.store.nodes import nodes, runner_requests
from serai.store.redis import keys
from serai.store.volumes import volumes
from tests.support.offline import Pipeline
from tests.support.small_cluster import node
from tests.support.volumes import WithVolumes, user

FILE = """name = "db"
type = "host"
plugin_id = "mkdir"
capacity_max = "20G"
constraint {
  attribute = "${node.unique.name}"
  regexp    = "b|c"
}
"""
JSON = """{"Name": "db", "type": "host", "plugin_id": "mkdir", "capacity_max": "20G", "parameters": [{}],
"constraint": [{"attribute": "${node.unique.name}", "operator": "regexp", "value": "b|c"}]}"""


@pytest.fixture
def fleet(pipeline, monkeypatch, tmp_path):
    return WithVolumes(pipeline, monkeypatch, tmp_path)


@pytest.mark.parametrize("text", [FILE, JSON, "\ufeff\r\n" + FILE.replace("\n", "\r\n")])
def test_each_creation_takes_another_node_that_suits(fleet, text):
    printed = [fleet.serai("volume", "create", "-", stdin=text.encode()) for _ in range(3)]
    assert "sets no quota" in printed[0] and "1 node failing" in printed[2] and "2 nodes with a volume" in printed[2]
    assert [each.name for each in fleet.client.nodes() if "db" in each.host_volumes] == ["b", "c"]
    assert [each.capacity_max_bytes for each in fleet.operations.volumes("*")] == [20 * 10**9] * 2


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"host"', '"csi"', "no CSI volumes"),
        ('"mkdir"', '"lvm"', 'plugin "lvm"'),
        ("capacity_max", "capacity_mxa", "capacity_max"),
        ("20G", "1,5 GB", "is not a size"),
        ("20G", "9" * 400, "capacity"),
        ('"20G"', '"1G"\ncapacity_min = "2G"', "at most the next"),
        ('"20G"', '"1G"\nparameters { mode = "rw" }', "octal"),
        ('"20G"', '"1G"\nparameters { owner = "me" }', 'no parameter "owner"'),
        ('"20G"', '"1G"\ncapability { attachment_mode = "block-device" }', "block-device"),
        ('"20G"', '"1G"\ncapability { access_mode = "multi-node-multi-writer" }', "single-node-writer"),
        ('"20G"', '"1G"\nhost_path = "/etc"', "volume register"),
        ('"20G"', '"1G"\nnode_id = "nobody"', "No node matches"),
        ('"20G"', '"1G"\nnode_pool = "gpu"', 'outside the pool "gpu"'),
        ("b|c", "(", "not a regular expression"),
        ('"db"', '"d\\tb"', "printable"),
    ],
)
def test_a_bad_specification_is_refused_with_its_cause(fleet, tmp_path, old, new, said):
    assert said in fleet.serai("volume", "create", "-", stdin=FILE.replace(old, new))
    assert not fleet.operations.volumes("*") and not list(tmp_path.rglob("host_volumes/*"))


def test_a_change_keeps_the_data_and_cannot_move_the_volume(fleet):
    volume = fleet.create("a")
    Path(volume.host_path, "data").touch()
    assert fleet.create(id=volume.id[:8], parameters={"mode": "0755"}).id == volume.id
    assert Path(volume.host_path).stat().st_mode & 0o777 == 0o755 and Path(volume.host_path, "data").exists()
    with pytest.raises(SeraiError, match="node_id of a volume cannot be changed"):
        fleet.create("b", id=volume.id)


def test_a_volume_is_in_use_until_its_allocation_has_stopped(fleet):
    volume = fleet.create("a")
    fleet.submit(user("web", "", "read_only = true"))
    fleet.client.stop("web")
    fleet.pipeline.settle()
    assert "in use" in fleet.serai("volume", "delete", volume.id)
    fleet.settle()
    assert "Successfully" in fleet.serai("volume", "delete", volume.id) and not Path(volume.host_path).exists()


def test_a_placement_just_before_a_deletion_keeps_the_volume(fleet, monkeypatch):
    volume, put = fleet.create("a"), volumes.put

    def placed_first(store, changed):
        monkeypatch.setattr(volumes, "put", put)
        fleet.submit(user("web"))
        return put(store, changed)

    monkeypatch.setattr(volumes, "put", placed_first)
    assert "in use" in fleet.serai("volume", "delete", volume.id)
    assert Path(volume.host_path).exists() and "db" in fleet.client.node("a").host_volumes


def test_a_deletion_that_the_runner_missed_takes_no_work_and_can_be_repeated(fleet, monkeypatch):
    def silent(*_):
        raise runner_requests.NoReplyError("No answer.")

    volume = fleet.create("a")
    with monkeypatch.context() as patch:
        patch.setattr(runner_requests, "ask", silent)
        assert "delete it again" in fleet.serai("volume", "delete", volume.id)
    assert not fleet.submit(user("web")).placements and "unavailable" in fleet.serai("volume", "status")
    assert "Successfully" in fleet.serai("volume", "delete", volume.id)


def test_a_report_can_neither_drop_nor_forge_a_volume_and_a_purged_node_gets_its_own_back(fleet):
    own, other = fleet.create("a"), fleet.create("b", name="theirs")
    forged = node("a", host_volumes={"theirs": other.offer(), "db": HostVolume(path="/elsewhere")})
    fleet.client.report_nodes([forged])
    assert fleet.client.node("a").host_volumes == {"db": own.offer()}
    fleet.client.purge_node("a")
    assert fleet.operations.volume("default", own.id).state == "unavailable"
    fleet.client.report_nodes([forged])
    assert fleet.client.node("a").host_volumes == {"db": own.offer()}


def test_the_volume_of_a_node_that_is_gone_is_forgotten_only_by_force(fleet):
    volume = fleet.create("a")
    fleet.client.purge_node("a")
    assert "-force" in fleet.serai("volume", "delete", volume.id)
    fleet.serai("volume", "delete", "-force", volume.id)
    assert not fleet.operations.volumes("*") and Path(volume.host_path).exists()


def test_a_namespace_with_a_volume_stays(fleet):
    fleet.create(namespace="team")
    assert "has volumes" in fleet.serai("namespace", "delete", "team")


def test_a_snapshot_holds_volumes_and_claims_and_fsck_rebuilds_their_indexes(fleet):
    volume = fleet.create("a")
    fleet.submit(user("web", "", "sticky = true"))
    nodes.update(fleet.store, volume.node_id, lambda old: old.changed(host_volumes={}))
    fleet.store.call("DEL", keys.node_volumes(volume.node_id), keys.job_volume_claims("default/web"))
    copy = Pipeline()
    dump.put(copy.store, dump.take(fleet.store), replace=False)
    assert [fault.repaired for fault in fsck.check(copy.store, repair=True)] == [True] * 3
    assert fsck.check(copy.store) == [] and copy.client.node("a").host_volumes == {"db": volume.offer()}


@pytest.mark.parametrize(
    ("capability", "allowed"),
    [
        ("read-job", ""),
        ("host-volume-read", "read"),
        ("host-volume-create", "read create"),
        ("host-volume-register", "read create register"),
        ("host-volume-delete", "unclaim delete"),
        ("host-volume-write", "read create register unclaim delete"),
    ],
)
def test_each_capability_allows_what_nomads_does_and_only_in_its_namespace(fleet, tmp_path, capability, allowed):
    volume = fleet.create("a")
    fleet.submit(user("web", "", "sticky = true"))
    fleet.client.stop("web")
    fleet.settle()
    (claim,) = fleet.operations.volume_claims("default")
    spec = VolumeSpec(name="new", namespace="default", plugin_id="mkdir")
    existing = spec.changed(name="old", plugin_id="", node_id="a", host_path=str(tmp_path))
    attempts = {
        "read": lambda cluster: cluster.volume("*", volume.id),
        "create": lambda cluster: cluster.create_volume(spec),
        "register": lambda cluster: cluster.register_volume(existing),
        "unclaim": lambda cluster: cluster.delete_volume_claim("*", claim.id),
        "delete": lambda cluster: cluster.delete_volume("*", volume.id),
    }

    def works(name, namespace):
        policy = parse_policy(f'namespace "{namespace}" {{ capabilities = ["{capability}"] }}')
        try:
            return attempts[name](fleet.operations.as_caller(Caller(rights=policy.rights)))
        except (serai.PermissionDeniedError, serai.NotFoundError):
            return False

    assert not any(works(name, "other") for name in attempts)
    assert [name for name in attempts if works(name, "default")] == allowed.split()
