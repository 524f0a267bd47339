"""The tasks that admission injects, as containers on Podman. A shell script stands in for Envoy's image."""

import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.integration.runner.mesh.jobs import job
from tests.support.executables import script
from tests.support.podman import IMAGE, Podman
from tests.support.programs import wait_for

PROXY = """set -e
echo "$@"
/bin/busybox grep -q '"port_value": 18502' "$2"
printf 'PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n' |
  /bin/busybox nc -w 5 127.0.0.1 18502 | /bin/busybox od -An -tx1 -j3 -N1
exec sleep 600"""
GROUP = f"""
network {{
  mode     = "bridge"
  hostname = "api-${{NOMAD_ALLOC_INDEX}}"
}}
service {{
  name = "api"
  port = "9001"
  connect {{
    sidecar_service {{}}
    sidecar_task {{ kill_timeout = "100ms" }}
  }}
  check {{
    type     = "script"
    task     = "app"
    command  = "/bin/sh"
    args     = ["-c", "echo $NOMAD_TASK_DIR; /bin/busybox hostname; ip address show eth0; exit 1"]
    interval = "1s"
    timeout  = "30s"
  }}
}}
task "app" {{
  driver       = "podman"
  kill_timeout = "100ms"
  config {{
    image   = "{IMAGE}"
    command = "/bin/sleep"
    args    = ["600"]
  }}
}}"""


def test_the_default_sidecar_and_a_script_check_run_in_containers_on_the_groups_network(site):
    # Podman refuses a run folder with a path as long as pytest's.
    folder = Path(site.lab.enter_context(tempfile.TemporaryDirectory()))
    podman = site.lab.enter_context(closing(Podman(site.lab, folder)))
    with tarfile.open(folder / "image.tar", "a") as image:
        image.add(script(folder / "proxy/envoy", PROXY), "envoy")
    podman.run(
        "import", '--change=ENTRYPOINT ["/envoy"]', "--change=USER 101", folder / "image.tar", "localhost/envoy:1"
    )
    meta = {"connect.sidecar_image": "localhost/envoy:1"}
    machine = site.machine("one", host=podman.host, env={"CONTAINER_HOST": podman.address}, meta=meta)
    site.run(job("api", api=GROUP))
    (allocation,) = site.running("api")

    log = machine.data_dir / "allocations" / allocation.id / "alloc/logs/connect-proxy-api.stdout.0"
    wait_for("an HTTP/2 SETTINGS frame", lambda: log.read_text().endswith(" 04\n"))
    assert log.read_text().startswith(
        "-c /secrets/envoy_bootstrap.json -l info --concurrency 1 --disable-hot-restart\n"
    )

    def warning():
        (check,) = (one for one in machine.agent.ask("GET", "/v1/agent/checks").values() if one["Type"] == "ttl")
        assert check["Status"] == "warning", check["Output"]
        return check["Output"]

    output = wait_for("the check", warning, ignore=AssertionError)
    assert output.startswith("/local\napi-0\n") and allocation.state.address in output
    site.stop("api")
    machine.wait_until_clean()
