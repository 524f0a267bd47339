"""Real exec, java and exec2 tasks: what they see, what they may do, and how they end."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from serai.model.drivers.sandboxed import CAPABILITIES
from tests.integration.runner.mesh.site import Site
from tests.support.files_server import serving
from tests.support.fleet import events, job, shell, task, text
from tests.support.hosts import Lab
from tests.support.programs import require, require_root, wait_for

LOOP = "trap 'echo stopping; exit 7' INT; echo ready; while sleep 0.1; do :; done"
JAVA = """
public class Main {
    public static void main(String[] args) throws Exception {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("stopping")));
        System.out.println(System.getProperty("greeting") + " " + System.getProperty("user.name"));
        var kept = new java.util.ArrayList<byte[]>();
        while (args[0].equals("greedy")) kept.add(new byte[1 << 20]);
        System.out.println("ready");
        if (args[0].equals("stay")) Thread.sleep(600_000);
    }
}
"""


@pytest.fixture(scope="module")
def host():
    """A folder of the host's that any user may use, so that only the sandbox can keep a task out."""
    with tempfile.TemporaryDirectory() as name:
        for folder in ("", "volume", "tools", "unveil", "unveil/a", "unveil/b", "other"):
            Path(name, folder).mkdir(exist_ok=True)
            Path(name, folder).chmod(0o777)
            Path(name, folder, "note").write_text(f"in {folder}\n")
            Path(name, folder, "note").chmod(0o666)
        Path(name, "volume/hello").write_text("#!/bin/sh\necho hello from the volume\n")
        Path(name, "volume/hello").chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def fleet(shared_fleet, host):
    require_root()
    require("bwrap")
    volumes = json.dumps({"data": str(host / "volume"), "note": str(host / "other/note")})
    shared_fleet.add(
        "one",
        SERAI_HOST_VOLUMES=volumes,
        SERAI_EXEC_HOST_FOLDERS=str(host / "tools"),
        SERAI_EXEC2_UNVEIL=str(host / "unveil"),
        SERAI_RAW_EXEC="false",
        SERAI_STOP_TASKS_ON_EXIT="true",
        CLOUD_KEY="runner-only",
    )
    return shared_fleet


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    (folder / "Main.java").write_text(JAVA)
    subprocess.run([require("javac"), "Main.java"], cwd=folder, check=True)
    subprocess.run([require("jar"), "cfe", "app.jar", "Main", "Main.class"], cwd=folder, check=True)
    with serving({"/app.jar": (folder / "app.jar").read_bytes()}) as server:
        yield f'artifact {{ source = "{server.url}/app.jar" }}'


@pytest.fixture
def name(request):
    return "".join(letter if letter.isalnum() else "-" for letter in request.node.name)[-60:]


@pytest.fixture
def run(fleet, name):
    """Runs a script to its end, and returns the lines that it printed."""
    count = iter(range(100))

    def run(script, *blocks, driver="exec", **options):
        main = shell("main", f"exec 2>&1; {script}", driver=driver, **options)
        done = fleet.complete(job(f"{name}-{next(count)}", *blocks, main, kind="batch"))
        assert done.client_status == "complete", (events(done), fleet.output(done))
        return fleet.output(done).splitlines()

    return run


def java(jar, mode, config='jar_path = "local/app.jar"'):
    return f"""task "main" {{
      driver = "java"
      config {{
        {config}
        jvm_options = ["-Dgreeting=hello", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        args        = ["{mode}"]
      }}
      resources {{
        cpu    = 100
        memory = 100
      }}
      {jar}
    }}"""


def template(destination, content):
    return f'template {{\n destination = "{destination}"\n data = {text(content)}\n }}\n'


def volume(source="data"):
    return f'volume "{source}" {{\n type = "host"\n source = "{source}"\n }}'


def mount(destination, source="data", read_only=False):
    return (
        f'volume_mount {{\n volume = "{source}"\n destination = "{destination}"\n read_only = {text(read_only)}\n }}\n'
    )


def attempts(*commands):
    """A script that prints `yes` or `no` for each command."""
    return "; ".join(f"({command}) >/dev/null 2>&1 && echo yes || echo no" for command in commands)


def processes(allocation):
    found = psutil.process_iter(["environ"])
    return [each for each in found if (each.info["environ"] or {}).get("NOMAD_ALLOC_ID") == allocation.id]


def main_process(allocation):
    family = processes(allocation)
    return next(process for process in family if process.parent() not in family)


@pytest.mark.parametrize("driver", ["exec", "exec2", "java"])
def test_a_task_outlives_its_runner_and_is_stopped_by_the_next(fleet, name, driver, jar):
    main = java(jar, "stay") if driver == "java" else shell("main", LOOP, driver=driver)
    allocation, machine = fleet.start(job(name, main)), fleet.machines["one"]
    wait_for("its output", lambda: "ready" in fleet.output(allocation))
    process = main_process(allocation)
    machine.kill_runner()
    machine.start_runner()
    fleet.complete(job(f"{name}-after", task("main", "true", driver="exec"), kind="batch"))
    assert main_process(allocation) == process
    fleet.client.stop(name).wait(timeout=60)
    done = fleet.finished(allocation)
    assert fleet.output(done).splitlines()[-2:] == ["ready", "stopping"]
    assert (done.state.tasks["main"].restarts, processes(allocation)) == (0, [])
    assert f"Terminated: The task exited with code {130 if driver == 'java' else 7}" in events(done)


@pytest.mark.parametrize("driver", ["exec", "exec2", "java"])
def test_a_task_over_its_memory_is_killed_and_says_so(fleet, name, driver, jar):
    greedy = task("main", "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1", driver=driver, memory=100)
    done = fleet.complete(job(name, java(jar, "greedy") if driver == "java" else greedy, kind="batch"))
    assert "killed for using more than its 100 MB of memory" in done.state.description


@pytest.mark.parametrize("driver", ["exec", "exec2"])
def test_a_task_cannot_reach_the_data_folder_another_allocation_or_the_hosts_processes(fleet, run, name, host, driver):
    script = "echo mine | tee $NOMAD_SECRETS_DIR/key > $NOMAD_ALLOC_DIR/data/file; exec sleep 613"
    other = fleet.start(job(f"{name}-other", shell("main", script, driver=driver)))
    data_dir, folder = fleet.machines["one"].data_dir, fleet.machines["one"].folder(other)
    wait_for("the other's file", (folder / "alloc/data/file").read_text)
    assert folder.stat().st_mode & 0o777 == 0o700
    pid = main_process(other).pid
    denied = [
        f"cat {folder}/alloc/data/file",
        f"cat {folder}/main/secrets/key",
        f"test -e {data_dir}/runner",
        f"cat {host}/note",
        f"cat /proc/{pid}/environ",
        f"kill -0 {pid}",
        f"test -e /proc/{os.getpid()}",
        "grep -a 'sleep.61[3]' /proc/[0-9]*/cmdline",
        "ls /proc/1/root/",
        "cat /etc/shadow",
        "touch /usr/file",
        f"touch {host}/tools/file",
        "echo 1 > /proc/sys/kernel/sysrq",
        "echo 1 > /sys/fs/cgroup/memory/tasks",
        "env | grep runner-onl[y]",
    ]
    allowed = [f"cat {host}/tools/note", "touch $NOMAD_TASK_DIR/a $NOMAD_ALLOC_DIR/b $TMPDIR/c /dev/shm/d e"]
    assert dict(zip(denied + allowed, run(attempts(*denied, *allowed), driver=driver), strict=True)) == {
        **dict.fromkeys(denied, "no"),
        **dict.fromkeys(allowed, "yes"),
    }
    fleet.client.stop(other.job_id)


def test_a_task_is_nobody_with_one_capability_in_namespaces_of_its_own(run):
    kinds = ("pid", "ipc", "mnt", "net")
    said = run(f"id -un; cat /proc/self/status; cd /proc/self/ns; readlink {' '.join(kinds)}; ls ../fd > /dev/stdout")
    status = dict(line.split(":\t") for line in said if ":\t" in line)
    assert said[0] == "nobody"
    assert {int(status[f"Cap{each}"], 16) for each in ("Eff", "Prm", "Bnd")} == {
        1 << CAPABILITIES.index("net_bind_service")
    }
    assert status["NoNewPrivs"] == "1"
    assert [str(Path(f"/proc/self/ns/{kind}").readlink()) in said for kind in kinds] == [False, False, False, True]


def test_capabilities_are_added_and_dropped(run):
    said = run("grep CapEff /proc/self/status", config='cap_drop = ["ALL"]\n cap_add = ["CAP_CHOWN", "kill"]')
    assert said == ["CapEff:\t0000000000000021"]


def test_a_task_that_may_chown_cannot_change_the_hosts_devices_or_its_proc(run):
    tried = ("chown root /dev/null", "chown root /proc/uptime", "echo > /dev/null", "touch own && chown root own")
    assert run(attempts(*tried), config='cap_add = ["chown"]') == ["no", "no", "yes", "yes"]


def test_a_jobs_own_files_join_the_hosts_folders_and_change_none_of_them(run):
    files = (
        template("/etc/app.d/app.conf", "own")
        + template("etc/passwd", "nobody:x:65534:65534:replaced:/:/bin/sh")
        + template("usr/local/bin/greet", "#!/bin/sh\necho greetings")
        + template("bin/cat", "#!/bin/sh\necho not the real one")
        + template("top.txt", "top")
    )
    script = "head /etc/app.d/app.conf; echo; cut -d: -f5 /etc/passwd; head -c5 /etc/group; echo; head top.txt"
    assert run(f"{script}; echo; sh /usr/local/bin/greet", extra=files) == [
        *("own", "replaced", "root:", "top", "greetings")
    ]
    assert not Path("/etc/app.d").exists()


@pytest.mark.parametrize("driver", ["exec", "exec2"])
@pytest.mark.parametrize("command", ["run", "local/run", "${NOMAD_TASK_DIR}/run"])
def test_a_command_in_the_tasks_folder_is_found_and_made_executable(fleet, name, driver, command):
    main = task("main", command, driver=driver, extra=template("local/run", "#!/bin/sh\necho ran"))
    assert fleet.output(fleet.complete(job(name, main.replace("$$", "$"), kind="batch"))) == "ran\n"


@pytest.mark.parametrize("driver", ["exec", "exec2"])
def test_a_task_can_change_what_it_downloaded(run, jar, driver):
    assert run(attempts("echo >> local/app.jar"), extra=jar, driver=driver) == ["yes"]


def test_a_file_for_alloc_in_the_root_goes_to_the_shared_folder(run, jar):
    files = template("alloc/data/a", "a") + template("/alloc/b", "b") + jar.replace("{", '{\n destination = "alloc/"\n')
    assert run(attempts("cd /alloc; ls data/a b app.jar"), extra=files.replace('" }', '"\n }')) == ["yes"]


def test_volumes_are_mounted_anywhere_in_the_root(run, host):
    mounts = mount("/srv/data") + mount("/usr/share/data", read_only=True) + mount("${NOMAD_ALLOC_DIR}/data")
    mounts += mount("/etc/note", "note") + mount("/srv/data/inner/note", "note")
    script = "cat /alloc/data/note /etc/note /srv/data/inner/note; " + attempts(
        "touch /usr/share/data/no", "echo new > /srv/data/yes"
    )
    assert run(script, volume(), volume("note"), extra=mounts) == ["in volume", "in other", "in other", "no", "yes"]
    assert (host / "volume/yes").read_text() == "new\n"


def test_a_new_dynamic_volume_goes_to_the_first_task_and_another_user_is_told_that_it_is_closed(fleet, run, name):
    specification = 'type = "host"\nname = "made"\nplugin_id = "mkdir"\nnode_pool = "default"\n'
    assert fleet.cluster.run("volume", "create", "-", stdin=specification)[0] == 0
    assert run(attempts("touch /made/file"), volume("made"), extra=mount("/made", "made")) == ["yes"]
    other = shell("main", "touch /made/other", driver="exec", extra=mount("/made", "made") + 'user = "4242"')
    said = events(fleet.complete(job(name, volume("made"), other, kind="batch")))
    assert 'Driver: User 4242 may be unable to write to the volume at "/made": it has owner 65534 and mode 0700' in said


def test_a_command_is_found_in_a_volume(fleet, name):
    done = fleet.complete(job(name, volume(), task("main", "hello", driver="exec", extra=mount("/x")), kind="batch"))
    assert fleet.output(done) == "hello from the volume\n"


def test_a_link_that_a_task_left_on_a_mount_points_path_makes_nothing_on_the_host(fleet, name, host):
    script = f"mv /srv /old && ln -s {host}/other /srv; exit 1"
    main = shell("main", script, driver="exec", extra=mount("/srv/data"))
    done = fleet.complete(job(name, volume(), main, kind="batch", attempts=1))
    assert "is a link or a file, and not a folder" in done.state.description
    assert not (host / "other/data").exists()


def test_a_task_starts_again_in_the_root_that_it_left(fleet, name):
    script = "head -c3 /etc/own; test -e /again && exit; touch /again; exit 1"
    done = fleet.complete(
        job(name, shell("main", script, driver="exec", extra=template("etc/own", "own")), kind="batch", attempts=1)
    )
    assert (done.client_status, fleet.output(done)) == ("complete", "ownown")


def test_a_changed_template_reaches_a_folder_of_the_host_and_its_script_runs_in_the_sandbox(fleet, name):
    path, key = f"nomad/jobs/{name}", {"SERAI_DATA_DIR": str(fleet.machines["one"].data_dir)}
    assert fleet.cluster.run("var", "put", path, "word=first", env=key)[0] == 0
    look = "cat /etc/word; echo; id -un; cat /proc/self/cgroup; readlink /proc/self/ns/pid"
    watched = f"""template {{
      destination = "etc/word"
      data        = "{{{{ with nomadVar \\"{path}\\" }}}}{{{{ .word }}}}{{{{ end }}}}"
      change_mode = "script"
      splay       = "0s"
      change_script {{
        command = "/bin/sh"
        args    = ["-c", "({look}) > /tmp/s; mv /tmp/s /local/seen"]
      }}
    }}"""
    allocation = fleet.start(job(name, task("main", "sleep", "600", driver="exec", extra=watched)))
    assert fleet.cluster.run("var", "put", "-force", path, "word=second", env=key)[0] == 0
    seen = wait_for("the script", (fleet.machines["one"].folder(allocation) / "main/local/seen").read_text)
    own = Path(f"/proc/{main_process(allocation).pid}")
    assert seen == f"second\nnobody\n{(own / 'cgroup').read_text()}{(own / 'ns/pid').readlink()}\n"
    fleet.client.stop(name)
    assert "Terminated: The task was ended by SIGINT (exit code 130)" in events(fleet.finished(allocation))


def test_a_task_cannot_leave_its_reserved_cores(fleet, name):
    main = shell("main", "taskset -c 0-63 grep Cpus_allowed_list /proc/self/status", driver="exec")
    done = fleet.complete(job(name, main.replace("cpu    = 20", "cores = 1"), kind="batch"))
    assert fleet.output(done).split() == ["Cpus_allowed_list:", str(done.claim.cores[0])]


def test_nothing_of_a_task_outlives_its_supervisor(fleet, name):
    allocation = fleet.start(job(name, shell("main", "setsid sleep 600 & echo ready; wait", driver="exec")))
    wait_for("its output", lambda: "ready" in fleet.output(allocation))
    supervisor = main_process(allocation).parent()
    family = supervisor.children(recursive=True)
    (holder,) = (each for each in family if each.name() == "cat")
    holder.terminate()
    assert "SigBlk:\t0000000000004003" in Path(f"/proc/{holder.pid}/status").read_text()
    supervisor.send_signal(signal.SIGKILL)
    assert "its supervisor was killed" in fleet.finished(allocation).state.description
    wait_for(
        "their end",
        lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in family),
        ignore=psutil.NoSuchProcess,
    )


@pytest.mark.parametrize(
    ("driver", "options", "said"),
    [
        ("exec", {"extra": 'user = "root"'}, 'The user "root" needs a node with SERAI_EXEC_PRIVILEGED=true'),
        ("exec2", {"extra": 'user = "0"'}, 'The user "0" needs a node with SERAI_EXEC_PRIVILEGED=true'),
        ("exec", {"extra": 'user = "4294967295"'}, 'There is no user "4294967295"'),
        ("exec", {"config": 'pid_mode = "host"'}, 'pid_mode "host" needs a node with SERAI_EXEC_PRIVILEGED=true'),
        ("exec", {"config": 'ipc_mode = "host"'}, 'ipc_mode "host" needs a node with SERAI_EXEC_PRIVILEGED=true'),
        ("exec", {"config": 'cap_add = ["setuid"]'}, 'cap_add "setuid" needs a node with SERAI_EXEC_PRIVILEGED'),
        ("exec", {"config": 'cap_add = ["flying"]'}, '"flying" is not a capability'),
        ("exec", {"config": 'chroot = "/"'}, 'option "chroot" is not carried out'),
        ("exec", {"config": 'work_dir = "/proc/self/fd/5"'}, "Could not enter the folder /proc/self/fd/5"),
        ("exec", {"extra": mount("/")}, 'A volume cannot be mounted on "/"'),
        ("exec2", {"extra": mount("/x")}, "cannot mount a volume"),
        ("exec2", {"config": 'unveil = ["r:/var"]'}, 'To unveil "r:/var", the node needs'),
        ("exec2", {"config": 'unveil = ["rw:/etc/hosts"]'}, 'To unveil "rw:/etc/hosts", the node needs'),
        ("exec2", {"config": 'unveil = ["r:/etc/missing"]'}, "/etc/missing: No such file or directory"),
    ],
)
def test_what_cannot_be_honoured_fails_the_task_by_name(fleet, request, driver, options, said):
    name = f"refused-{request.node.callspec.indices['said']}"
    done = fleet.complete(job(name, volume(), task("main", "true", driver=driver, **options), kind="batch"))
    assert (done.client_status, done.state.tasks["main"].started_at) == ("failed", None)
    assert said in done.state.description


def test_a_missing_command_fails_at_once(fleet, name):
    done = fleet.complete(job(name, task("main", "no-such-program", driver="exec"), kind="batch", attempts=3))
    assert done.state.tasks["main"].restarts == 0
    assert 'The command "no-such-program" was not found' in done.state.description


def test_exec2_has_only_the_rights_that_it_unveils(run, host):
    a, b = host / "unveil/a", host / "unveil/b"
    (a / "link").symlink_to(host / "other/note")
    shutil.copy("/bin/true", a)
    tried = {
        "head -1 /etc/debian_version": "yes",
        "head -1 /etc/profile": "no",
        f"cat {a}/note": "yes",
        f"echo more >> {a}/note": "yes",
        f"touch {a}/new": "no",
        f"rm -f {a}/note": "no",
        f"{a}/true": "no",
        f"cat {a}/link": "no",
        f"cat {b}/note": "no",
        f"mkdir {b}/new": "yes",
        f"cat {host}/unveil/note": "no",
        "test $(id -u) -ge 80000": "yes",
    }
    unveil = f"unveil = {text(['r:/etc/debian_version', f'rw:{a}', f'c:{b}'])}"
    assert dict(zip(tried, run(attempts(*tried), driver="exec2", config=unveil), strict=True)) == tried


@pytest.mark.parametrize("config", ['jar_path = "local/app.jar"', 'class = "Main"\n class_path = "/local/app.jar"'])
def test_java_runs_a_jar_or_a_class(fleet, name, jar, config):
    done = fleet.complete(job(name, java(jar, "end", config), kind="batch"))
    assert fleet.output(done).splitlines() == ["hello nobody", "ready", "stopping"]


def test_a_job_waits_for_bubblewrap_and_a_privileged_node_lends_its_processes(fleet, name, tmp_path):
    fleet.add("two", PATH=str(tmp_path), SERAI_EXEC_PRIVILEGED="true", SERAI_NODE_POOL="privileged")
    script = f"/usr/bin/id -u; test -e /proc/{os.getpid()} && echo seen"
    main = shell("main", script, driver="exec", config='pid_mode = "host"', extra='user = "root"')
    fleet.submit(job(name, main, kind="batch").replace("type =", 'node_pool = "privileged"\n type =', 1))
    assert "bubblewrap is not installed" in fleet.cluster.run("why", name)[1]
    (tmp_path / "bwrap").symlink_to(require("bwrap"))
    (allocation,) = wait_for("its placement", lambda: fleet.client.allocations(name))
    assert fleet.output(fleet.finished(allocation)) == "0\nseen\n"


def test_tasks_share_a_bridge_network_with_its_name_resolver_and_mapped_low_port(tmp_path):
    require("bwrap")
    network = """network {
      mode     = "bridge"
      hostname = "inside"
      dns { servers = ["10.77.0.53"] }
      port "http" {
        static = 8080
        to     = 80
      }
    }"""
    names = "grep inside /etc/hosts; grep nameserver /etc/resolv.conf"
    write = shell("write", f"({names}) > $NOMAD_ALLOC_DIR/data/exec2; exec sleep 600", driver="exec2")
    serve = shell("serve", f"({names}) > /alloc/data/exec; exec busybox httpd -f -h /alloc/data", driver="exec")
    with Lab() as lab:
        site = Site(lab, tmp_path)
        machine = site.machine("one", consul=None)
        site.run(job("bridged", network, write, serve))
        (allocation,) = site.running("bridged")
        url = f"http://{allocation.claim.ports[0].address}:8080"
        expected = f"{allocation.state.address} inside\nnameserver 10.77.0.53\n"
        for driver in ("exec", "exec2"):
            wait_for(driver, lambda driver=driver: machine.fetch(f"{url}/{driver}") == expected)
        site.stop("bridged")
