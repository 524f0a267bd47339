"""Dynamic host volumes and migrating disks, with real runners: over Redis, and joined over HTTP."""

import hashlib
import json
import re
import signal
import stat
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from serai.store.redis.connection import Store
from tests.integration.runner.test_joined import FIRST, in_a_lab
from tests.support.api import connect
from tests.support.cluster import Cluster, stop
from tests.support.fleet import Fleet, events, job, shell
from tests.support.programs import require, require_root, wait_for

MIGRATE = "ephemeral_disk {\n size = 110\n migrate = true\n }"
# The first copy fills its disk, and writes once more as it stops. Its replacement only looks.
FILL = """if [ -e local/last ]; then echo found > ../alloc/found; exec sleep 600; fi
trap 'echo goodbye > local/last; exit' INT
head -c {size} /dev/urandom > ../alloc/data/big; mkdir -p local/a/b; echo deep > 'local/a/b/c d'
chown 12:34 local/a/b/*; chmod 640 local/a/b/*; chmod 555 local/a; ln -s /etc local/link
echo hush > secrets/key; echo junk > tmp/junk; touch local/up; while :; do sleep 0.05; done"""


def volume_file(name, extra=""):
    return f'name = "{name}"\ntype = "host"\nplugin_id = "mkdir"\n{extra}'


def volume_job(name, options=""):
    volume = f'volume "v" {{\n type = "host"\n source = "{name}"\n {options}\n}}'
    mount = 'volume_mount {\n volume = "v"\n destination = "data"\n}'
    return job(name, volume, shell("main", "echo $NOMAD_ALLOC_ID >> data/log; exec sleep 600", extra=mount))


def serai(fleet, words, stdin=None, code=0, program="serai"):
    found, output = fleet.cluster.run(*words.split(), stdin=stdin, program=program)
    assert found == code and "panic:" not in output, output
    return output


def wrote(volume, *allocations):
    log = Path(volume["host_path"], "log")
    wait_for("the task's line", lambda: log.exists() and log.read_text().split() == [each.id for each in allocations])


def replacement(fleet, old):
    found = wait_for("a replacement", lambda: fleet.client.allocation(old.id).next_id)
    return fleet.client.allocation(found)


def filled(fleet, name, size):
    source = job(name, shell("main", FILL.format(size=size))).replace("ephemeral_disk { size = 110 }", MIGRATE)
    first = fleet.start(source)
    wait_for("its data", (fleet.machines[first.node].folder(first) / "main/local/up").exists)
    return first


def digest(fleet, allocation):
    return hashlib.sha256((fleet.machines[allocation.node].folder(allocation) / "alloc/data/big").read_bytes()).digest()


def arrived(fleet, second, wanted):
    folder = fleet.machines[second.node].folder(second)
    wait_for("the task to find the data", (folder / "alloc/found").exists, 120)
    local, deep = folder / "main/local", (folder / "main/local/a/b/c d").stat()
    assert digest(fleet, second) == wanted and (local / "last").read_text() == "goodbye\n"
    assert (deep.st_uid, deep.st_gid, stat.S_IMODE(deep.st_mode)) == (12, 34, 0o640)
    assert stat.S_IMODE((local / "a").stat().st_mode) == 0o555 and (local / "link").readlink() == Path("/etc")
    assert not (folder / "main/secrets/key").exists() and not (folder / "main/tmp/junk").exists()
    fleet.until(second, "its event", lambda found: any(each.startswith("Disk Migrated") for each in events(found)))


def started_empty(fleet, second, cause):
    running = fleet.until(second, "its start", lambda found: found.client_status == "running")
    assert any(each.startswith("Migration Failed") and cause in each for each in events(running)), events(running)
    folder = fleet.machines[second.node].folder(second)
    assert not (folder / "main/local/last").exists() and not (folder / "alloc/found").exists()


@pytest.fixture(scope="module")
def two_machines(tmp_path_factory):
    require_root()
    with closing(Cluster(tmp_path_factory.mktemp("storage"))) as cluster, closing(Fleet(cluster)) as running:
        cluster.env["NOMAD_ADDR"] = f"http://127.0.0.1:{cluster.api_port}"
        cluster.worker("api")
        # Each removes a finished allocation's folder as soon as it may.
        running.add("one", "two", SERAI_KEEP_ALLOCATIONS="0", SERAI_MAX_MIGRATE_MB="64")
        connect(cluster.api_port).close()
        yield running


@pytest.fixture
def fleet(two_machines):
    yield two_machines
    print(two_machines.cluster.logs())
    for name in two_machines.machines:
        serai(two_machines, f"node drain -disable -detach {name}")


def test_a_job_waits_for_a_volume_and_keeps_to_it_through_restarts_and_a_drain(fleet):
    assert not fleet.submit(volume_job("db", "sticky = true")).placements
    spec = volume_file("db", 'parameters {\n mode = "0750"\n uid = 12\n}')
    volume = json.loads(serai(fleet, "volume create -json -", spec))
    (first,) = fleet.running("db")
    wrote(volume, first)
    made = Path(volume["host_path"]).stat()
    assert (made.st_uid, stat.S_IMODE(made.st_mode)) == (12, 0o750)
    assert first.id[:8] in serai(fleet, f"volume delete {volume['id']}", code=1)

    over_http = f"-address {fleet.cluster.env['NOMAD_ADDR']}"
    assert json.loads(serai(fleet, f"volume create {over_http} -json -", spec))["node_id"] != first.node_id
    assert first.id[:8] in serai(fleet, f"volume status {over_http} {volume['id']}")
    assert volume["id"][:8] in serai(fleet, f"volume claim list {over_http}")
    machine = fleet.machines[first.node]
    machine.kill_runner()
    stop(machine.probe)
    machine.env["SERAI_META"] = '{"again": "yes"}'
    machine.start_probe()
    machine.start_runner()
    wait_for("the probe's report", lambda: fleet.client.node(first.node).meta.get("again"))
    fleet.client.drain(first.node)
    fleet.finished(first)
    assert f'sticky volume "db" on {first.node}' in fleet.cluster.run("why", "db")[1]
    serai(fleet, f"node drain -disable -detach {first.node}")
    (second,) = fleet.running("db")
    wrote(volume, first, second)

    fleet.client.stop("db").wait(timeout=60)
    fleet.finished(second)
    serai(fleet, f"volume delete {volume['id'][:8]}")
    wait_for("the folder's removal", lambda: not list(Path(volume["host_path"]).parent.glob(f"{volume['id']}*")))
    serai(fleet, "fsck")


def test_nomads_own_commands_manage_volumes_and_claims(fleet, tmp_path):
    def nomad(words, stdin=None, code=0):
        return serai(fleet, words, stdin, code, program="nomad")

    require("nomad")
    blocks = """capacity_min = "1GiB"
    capability {\n access_mode = "single-node-single-writer"\n attachment_mode = "file-system"\n}
    constraint {\n attribute = "${node.unique.name}"\n value = "two"\n}"""
    created = nomad("volume create -", volume_file("solo", blocks))
    volume_id, node = re.search(r"with ID (\S+)", created)[1], fleet.client.node("two")
    assert "no quota" in created
    assert re.search(rf"{volume_id[:8]} +solo +default +mkdir +{node.id[:8]} +default +ready", nomad("volume status"))
    listed = f"http://127.0.0.1:{fleet.cluster.api_port}/v1/volumes"
    large = httpx.get(listed, params={"type": "host", "filter": "RequestedCapacityMinBytes != 0"}, trust_env=False)
    assert [each["ID"] for each in large.json()] == [volume_id]
    assert "lvm" in nomad("volume create -", volume_file("x").replace("mkdir", "lvm"), code=1)

    allocation = fleet.start(volume_job("solo", 'sticky = true\n access_mode = "single-node-single-writer"'))
    status = nomad(f"volume status {volume_id[:6]}")
    assert allocation.id[:8] in status and "single-node-single-writer" in status
    assert "in use" in nomad(f"volume delete -type host {volume_id}", code=1)
    claim = re.search(rf"(\w+) +default +solo +{volume_id[:8]} +solo", nomad("volume claim list -job solo"))[1]
    nomad(f"volume claim delete -y {claim}")
    assert "No task group host volume claims" in nomad("volume claim list -job solo")
    fleet.client.stop("solo").wait(timeout=60)
    fleet.finished(allocation)
    nomad(f"volume delete -type host {volume_id[:8]}")
    assert not Path(node.host_volumes["solo"].path).exists()

    (tmp_path / "kept").touch()
    nomad("volume register -", f'name = "old"\ntype = "host"\nnode_id = "{node.id}"\nhost_path = "{tmp_path}"')
    nomad(f"volume delete -type host {fleet.client.node('two').host_volumes['old'].id}")
    assert (tmp_path / "kept").exists() and "old" not in fleet.client.node("two").host_volumes


def test_a_disk_waits_for_its_replacement_and_follows_it_while_both_runners_restart(fleet):
    first = filled(fleet, "mover", 40_000_000)
    wanted, old = digest(fleet, first), fleet.machines[first.node]
    (new,) = (machine for machine in fleet.machines.values() if machine is not old)
    serai(fleet, f"node eligibility -disable {new.name}")
    witness = fleet.start(job("short", shell("main", "exec sleep 600"), kind="batch"))
    fleet.client.drain(old.name)
    fleet.finished(first)
    fleet.client.stop("short").wait(timeout=60)
    wait_for("a clean-up after its end", lambda: not old.folder(witness).exists())
    assert old.folder(first).exists()

    serai(fleet, f"node eligibility -enable {new.name}")
    second = replacement(fleet, first)
    wait_for("the first piece", lambda: any(new.data_dir.glob(f"allocations/.migrated/{second.id}*")))
    old.runner.send_signal(signal.SIGSTOP)
    new.kill_runner()
    new.start_runner()
    old.kill_runner()
    old.start_runner()
    arrived(fleet, second, wanted)
    wait_for("the old folder's removal", lambda: not old.folder(first).exists())
    with closing(Store.open(fleet.cluster.url)) as store:
        wait_for("no piece in Redis", lambda: not store.call("KEYS", "*:disk:*"))
    fleet.client.stop("mover").wait(timeout=60)


def test_a_disk_over_the_limit_stays_behind(fleet):
    first = filled(fleet, "heavy", 65 << 20)
    fleet.client.drain(first.node)
    started_empty(fleet, replacement(fleet, first), "limit of 64 MB")
    fleet.client.stop("heavy").wait(timeout=60)


@in_a_lab
def test_joined_machines_make_volumes_pass_a_disk_on_and_do_without_a_lost_one(fleet):
    fleet.start_api(FIRST)
    fleet.add("one", "two", SERAI_ADDR=fleet.url(FIRST), SERAI_JOIN_TOKEN=fleet.join_token("-uses", 2))
    volume = json.loads(serai(fleet, "volume create -json -", volume_file("db")))
    wrote(volume, user := fleet.start(volume_job("db")))
    fleet.client.stop("db").wait(timeout=60)
    fleet.finished(user)
    serai(fleet, f"volume delete {volume['id']}")
    assert not Path(volume["host_path"]).exists()

    first = filled(fleet, "mover", 5_000_000)
    wanted = digest(fleet, first)
    fleet.client.drain(first.node)
    arrived(fleet, second := replacement(fleet, first), wanted)

    serai(fleet, f"node drain -disable -detach {first.node}")
    fleet.client.purge_node(second.node)
    started_empty(fleet, replacement(fleet, second), "down")
