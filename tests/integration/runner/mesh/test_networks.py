"""Networks through the real CNI plugins."""

import json
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from serai.host import network_lacks
from serai.model.problem import SeraiError
from serai_workers.runner.network import namespace, networks
from serai_workers.runner.network.networks import GroupNetworks
from serai_workers.runner.network.settings import NetworkSettings
from tests.integration.runner.mesh.leftovers import leftovers
from tests.support.contexts import context_of
from tests.support.docker_engine import docker_engine
from tests.support.executables import script
from tests.support.programs import ROOT, cni_plugins, wait_for

BRIDGE = 'network {\n mode = "bridge"\n port "http" { to = 80 }\n}'


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/resolv.conf").write_text("nameserver 10.77.0.1\nsearch lab.example\n")
    cni_path = f"{tmp_path}/cni:{cni_plugins()}"
    return NetworkSettings(data_dir=tmp_path / "data", cni_path=cni_path, cni_config_dir=tmp_path, host_root=tmp_path)


def within(host, network, function, *args):
    return host.call(namespace.inside, Path(network.namespace_path), lambda: function(*args))


def arrives(server, connect):
    """The address that a connection seems to come from."""
    server.settimeout(10)
    with connect(), (accepted := server.accept())[0]:
        return accepted[1][0]


def assert_clean(host, settings):
    assert leftovers(host) == []
    assert list(settings.data_dir.glob("networks/*")) == []


def test_a_mapped_port_is_reached_from_the_host_a_neighbour_and_the_allocation_itself(lab, host, settings, tmp_path):
    network = host.call(GroupNetworks(settings).set_up, context_of(BRIDGE, tmp_path))
    assert network.address == "172.26.64.2"
    outside = (host.address, 20000)
    with within(host, network, socket.create_server, ("", 80)) as server:
        assert arrives(server, lambda: lab.switch.call(socket.create_connection, outside, 10)) == lab.switch.address
        assert arrives(server, lambda: host.call(socket.create_connection, ("127.0.0.1", 20000), 10))
        assert arrives(server, lambda: within(host, network, socket.create_connection, outside, 10))
    with lab.switch.call(socket.create_server, ("", 81)) as server:
        neighbour = (lab.switch.address, 81)
        assert arrives(server, lambda: within(host, network, socket.create_connection, neighbour, 10)) == host.address


def drop_forwarded_packets(host):
    """What Docker does as it starts: the policy, and a chain of its own ahead of the others."""
    host.run("sh", "-ec", "iptables -P FORWARD DROP; iptables -N DOCKER-USER; iptables -I FORWARD -j DOCKER-USER")


def bridge_rules(host):
    return [line for line in host.run("iptables", "-S").splitlines() if "-o serai0" in line]


def reached_from(neighbour, host, network, port=20000):
    with within(host, network, socket.create_server, ("", 80)) as server:
        return arrives(server, lambda: neighbour.call(socket.create_connection, (host.address, port), 10))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_neighbour_reaches_a_mapped_port_although_forwarded_packets_are_dropped(lab, host, settings, tmp_path, when):
    subject = GroupNetworks(settings)
    if when == "before":
        drop_forwarded_packets(host)
    network = host.call(subject.set_up, context_of(BRIDGE, tmp_path))
    host.call(subject.set_up, context_of(BRIDGE, tmp_path, first_port=21000))
    if when == "after":
        drop_forwarded_packets(host)
    assert reached_from(lab.switch, host, network) == lab.switch.address
    assert len(bridge_rules(host)) == 1


def test_a_neighbour_reaches_a_mapped_port_beside_dockers_engine_and_after_its_restart(lab, host, settings, tmp_path):
    host.run("sh", "-c", "echo 0 > /proc/sys/net/ipv4/ip_forward")
    with docker_engine(host) as engine:
        network = host.call(GroupNetworks(settings).set_up, context_of(BRIDGE, tmp_path))
        assert reached_from(lab.switch, host, network) == lab.switch.address
        engine.stop()
        engine.start()
        assert "-P FORWARD DROP" in host.run("iptables", "-S", "FORWARD")
        assert reached_from(lab.switch, host, network) == lab.switch.address


def test_a_network_that_was_made_without_the_rule_gets_it_for_its_own_subnet(lab, host, settings, tmp_path):
    context = context_of(BRIDGE, tmp_path)
    host.call(GroupNetworks(settings).set_up, context)
    host.run("sh", "-c", f"iptables {bridge_rules(host)[0].replace('-A', '-D', 1)}")
    drop_forwarded_packets(host)
    successor = GroupNetworks(settings.model_copy(update={"bridge_subnet": "172.27.0.0/24"}))
    network = host.call(successor.set_up, replace(context, taken_over=True))
    assert reached_from(lab.switch, host, network) == lab.switch.address


def test_an_operators_rule_comes_before_the_bridges(lab, host, settings, tmp_path):
    network = host.call(GroupNetworks(settings).set_up, context_of(BRIDGE, tmp_path))
    rule = "-A CNI-ADMIN -o serai0 -p tcp -m conntrack --ctstate DNAT --ctorigdstport 20000 -j REJECT"
    host.run("iptables", *rule.split())
    with pytest.raises(ConnectionRefusedError):
        reached_from(lab.switch, host, network)


@pytest.mark.parametrize("mode", ["bridge", "none"])
def test_any_user_may_listen_on_a_low_port_and_ping_in_the_namespace_alone(host, settings, tmp_path, mode):
    network = host.call(GroupNetworks(settings).set_up, context_of(f'network {{ mode = "{mode}" }}', tmp_path))
    trial = """
import os, socket
os.setgroups([]), os.setgid(1000), os.setuid(1000)
for attempt in (lambda: socket.create_server(("", 80)), lambda: socket.socket(type=socket.SOCK_DGRAM, proto=1)):
    try:
        print(attempt() and "allowed")
    except PermissionError:
        print("denied")
"""
    assert (
        host.run("nsenter", f"--net={network.namespace_path}", sys.executable, "-c", trial).split() == ["allowed"] * 2
    )
    assert host.run(sys.executable, "-c", trial).split() == ["denied"] * 2


def test_the_jobs_resolver_is_for_every_task_and_the_nodes_is_not_for_containers(host, settings, tmp_path):
    subject, text = GroupNetworks(settings), 'network {\n mode = "bridge"\n dns { servers = ["10.77.0.1"] }\n}'
    same_as_the_nodes = host.call(subject.set_up, context_of(text, tmp_path))
    assert Path(same_as_the_nodes.resolv_conf).read_text() == "nameserver 10.77.0.1\nsearch lab.example\n"
    (tmp_path / "etc/resolv.conf").write_text("nameserver 127.0.0.1\nnameserver 10.77.0.1\n")
    plain = host.call(subject.set_up, context_of(BRIDGE, tmp_path))
    assert not plain.resolv_conf
    assert Path(plain.files["/etc/resolv.conf"]).read_text() == "nameserver 10.77.0.1\n"


def test_a_restarted_runner_finds_the_networks_that_it_keeps_and_removes_the_rest(host, settings, tmp_path):
    kept, dropped = context_of(BRIDGE, tmp_path), context_of(BRIDGE, tmp_path, first_port=21000)
    first = GroupNetworks(settings)
    network, gone = host.call(first.set_up, kept), host.call(first.set_up, dropped)
    second = GroupNetworks(settings)
    host.call(second.recover, [kept.allocation.id])
    assert host.call(second.set_up, kept) == network
    left = " ".join(leftovers(host))
    assert network.address in left and gone.address not in left
    host.call(second.tear_down, kept.allocation.id)
    host.call(second.tear_down, kept.allocation.id)
    assert_clean(host, settings)


def test_networks_that_start_and_stop_together_get_their_own_addresses_and_leave_nothing(host, settings, tmp_path):
    contexts = [context_of(BRIDGE, tmp_path, first_port=20000 + index) for index in range(8)]
    subject = GroupNetworks(settings)
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda context: host.call(subject.set_up, context), contexts))
        assert len({network.address for network in made}) == 8
        list(pool.map(lambda context: host.call(subject.tear_down, context.allocation.id), contexts))
    assert_clean(host, settings)


@pytest.mark.parametrize("plugin", ["bridge", "firewall", "portmap"])
def test_a_failing_plugin_is_named_with_its_cause_and_leaves_nothing(host, settings, tmp_path, plugin):
    broken = script(
        tmp_path / "cni" / plugin, """echo '{"code": 11, "msg": "out of order", "details": "later"}'; exit 1"""
    )
    subject, context = GroupNetworks(settings), context_of(BRIDGE, tmp_path)
    with pytest.raises(SeraiError, match=f'"{plugin}" failed in ADD: out of order; later'):
        host.call(subject.set_up, context)
    assert_clean(host, settings)
    broken.unlink()
    assert host.call(subject.set_up, context).address


def test_a_removal_that_fails_is_tried_until_it_works(host, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "REMOVAL", networks.REMOVAL._replace(longest_s=0.2))
    subject, context = GroupNetworks(settings), context_of(BRIDGE, tmp_path)
    host.call(subject.set_up, context)
    broken = script(tmp_path / "cni/portmap", "exit 1")
    host.call(subject.tear_down, context.allocation.id)
    assert "dport" in " ".join(leftovers(host))
    broken.unlink()
    wait_for("the removal", lambda: not any(settings.data_dir.glob("networks/*")))
    assert_clean(host, settings)


def test_a_namespace_that_is_already_gone_leaves_no_masquerade_rules(host, settings, tmp_path):
    subject, context = GroupNetworks(settings), context_of(BRIDGE, tmp_path)
    host.call(namespace.remove, Path(host.call(subject.set_up, context).namespace_path))
    host.call(subject.tear_down, context.allocation.id)
    wait_for("the kernel to drop the link", lambda: not leftovers(host))


@pytest.mark.parametrize("plugin", ["bridge", "firewall", "portmap"])
def test_a_runner_killed_while_a_plugin_works_leaves_nothing(host, settings, tmp_path, plugin):
    began, ended = tmp_path / "began", tmp_path / "ended"
    slowly = f'[ "$CNI_COMMAND" = ADD ] && touch {began} && sleep 1\n{cni_plugins()}/{plugin} && touch {ended}'
    script(tmp_path / "cni" / plugin, slowly)
    program = f"""
from serai_workers.runner.network.networks import GroupNetworks, NetworkSettings
from tests.support.contexts import context_of
settings = NetworkSettings(data_dir={str(settings.data_dir)!r}, cni_path={settings.cni_path!r})
GroupNetworks(settings).set_up(context_of({BRIDGE!r}, None))
"""
    runner = host.start(sys.executable, "-c", program, log=tmp_path / "runner.log", env={"PYTHONPATH": str(ROOT)})
    wait_for("the plugin", began.exists)
    os.kill(runner.pid, signal.SIGKILL)
    runner.wait()
    host.call(GroupNetworks(settings).recover, [])
    while host.processes():
        time.sleep(0.05)
    assert_clean(host, settings)


def test_a_port_that_another_program_holds_is_not_taken_from_it(host, settings, tmp_path):
    with host.call(socket.create_server, (host.address, 20000)):
        on_the_host = context_of('network {\n port "http" {}\n}', tmp_path, address=host.address)
        for context in (context_of(BRIDGE, tmp_path), on_the_host):
            with pytest.raises(SeraiError, match=r'Port 20000/tcp \("http"\) is in use'):
                host.call(GroupNetworks(settings).set_up, context)
        # There the listener is the allocation's own task.
        host.call(GroupNetworks(settings).set_up, replace(on_the_host, taken_over=True))
    assert_clean(host, settings)


def test_a_group_that_was_placed_before_the_runner_reported_is_told_what_it_lacks(host, settings, tmp_path):
    settings.data_dir.mkdir()
    network_lacks.save(settings.data_dir, (network_lacks.NetworkLack(modes=("bridge",), need="iptables"),))
    with pytest.raises(SeraiError, match='"bridge", the runner needs iptables'):
        host.call(GroupNetworks(settings).set_up, context_of(BRIDGE, tmp_path))
    assert_clean(host, settings)
    assert host.call(GroupNetworks(settings).set_up, context_of('network { mode = "none" }', tmp_path)).namespace_path


def test_a_full_subnet_is_reported(host, settings, tmp_path):
    subject = GroupNetworks(settings.model_copy(update={"bridge_subnet": "172.26.64.0/30"}))
    first = context_of(BRIDGE, tmp_path)
    host.call(subject.set_up, first)
    with pytest.raises(SeraiError, match="no IP addresses available"):
        host.call(subject.set_up, context_of(BRIDGE, tmp_path, first_port=21000))
    host.call(subject.tear_down, first.allocation.id)
    assert_clean(host, settings)


def test_mode_none_has_only_loopback(host, settings, tmp_path):
    subject, context = GroupNetworks(settings), context_of('network { mode = "none" }', tmp_path)
    network = host.call(subject.set_up, context)
    assert "eth0" not in dict(within(host, network, socket.if_nameindex)).values()
    with within(host, network, socket.create_server, ("127.0.0.1", 80)) as server:
        assert arrives(server, lambda: within(host, network, socket.create_connection, ("127.0.0.1", 80)))
    host.call(subject.tear_down, context.allocation.id)
    assert_clean(host, settings)


def test_a_named_network_takes_the_jobs_arguments_and_is_removed_after_its_file(host, settings, tmp_path):
    ipam = {"type": "host-local", "subnet": "172.26.9.0/24", "dataDir": "/run/serai/ipam"}
    plugin = {"type": "ptp", "ipMasq": True, "ipam": ipam, "dns": {"nameservers": ["172.26.9.1"]}}
    (file := tmp_path / "own.conf").write_text(json.dumps({"cniVersion": "1.0.0", "name": "own", **plugin}))
    text = """network {
      mode     = "cni/own"
      hostname = "db-${NOMAD_ALLOC_INDEX}"
      cni {
        args = { IP = "172.26.9.42" }
      }
    }"""
    subject, context = GroupNetworks(settings), context_of(text, tmp_path)
    network = host.call(subject.set_up, context)
    assert network.address == "172.26.9.42"
    assert Path(network.resolv_conf).read_text() == "nameserver 172.26.9.1\nsearch lab.example\n"
    assert "172.26.9.42 db-0\n" in Path(network.hosts).read_text()
    file.unlink()
    host.call(subject.tear_down, context.allocation.id)
    assert_clean(host, settings)
    with pytest.raises(SeraiError, match='describes the network "own"'):
        host.call(subject.set_up, context)


def test_a_dns_block_may_name_the_nodes_attributes_in_any_mode(host, settings, tmp_path):
    subject = GroupNetworks(settings)
    for mode in ("host", "bridge"):
        text = f'network {{\n mode = "{mode}"\n dns {{ servers = ["${{attr.own.dns}}"] }}\n}}'
        context = context_of(text, tmp_path, attributes={"own.dns": "10.77.0.9"})
        network = host.call(subject.set_up, context)
        assert Path(network.resolv_conf).read_text() == "nameserver 10.77.0.9\nsearch lab.example\n"
        host.call(subject.tear_down, context.allocation.id)
    assert_clean(host, settings)
