"""Checks as a real Consul 1.8 sees them, while real tasks get well and ill."""

import json

from tests.integration.runner.mesh.jobs import app, job
from tests.support.fleet import shell
from tests.support.programs import require, wait_for

NETWORK = 'network {\n mode = "bridge"\n port "http" { to = 80 }\n}'


def service(**checks):
    blocks = (
        f'check {{\n name = "{name}"\n interval = "1s"\n timeout = "5s"\n {how}\n}}\n' for name, how in checks.items()
    )
    return f'service {{\n name = "web"\n port = "http"\n {"".join(blocks)}}}'


def script(text):
    return f'type = "script"\n command = "/bin/sh"\n args = {json.dumps(["-c", text])}'


def wait_for_checks(machine, **statuses):
    """Each check's output, once the agent has these results."""

    def seen():
        checks = [check for check in machine.agent.ask("GET", "/v1/agent/checks").values() if check["Output"]]
        assert {check["Name"]: check["Status"] for check in checks} == statuses
        return {check["Name"]: check["Output"] for check in checks}

    return wait_for("the checks", seen, ignore=AssertionError)


def test_each_kind_of_check_fails_passes_and_fails_again(site):
    one = site.machine("one", consul="gateways")
    checks = service(
        http='type = "http"\n path = "/health"', tcp='type = "tcp"', script=script("cat local/well || exit 2")
    )
    site.run(job("web", web=f"{NETWORK}\n{app(':80', extra=checks)}"))
    (allocation,) = site.running("web")
    well = one.data_dir / "allocations" / allocation.id / "app/local/well"

    def offered():
        return [each["Service"]["Port"] for each in one.agent.ask("GET", "/v1/health/service/web?passing")]

    wait_for_checks(one, http="critical", tcp="passing", script="critical")
    wait_for("no instance", lambda: offered() == [])
    well.write_text("fine")
    assert wait_for_checks(one, http="passing", tcp="passing", script="passing")["script"] == "fine"
    assert wait_for("the instance", offered) == [allocation.claim.ports[0].value]
    well.unlink()
    assert "500" in wait_for_checks(one, http="critical", tcp="passing", script="critical")["http"]
    wait_for("no instance", lambda: offered() == [])
    one.host.run("nsenter", f"--net=/run/serai/netns/{allocation.id}", "ip", "link", "set", "eth0", "down")
    wait_for_checks(one, http="critical", tcp="critical", script="critical")


def test_a_script_check_of_an_exec_task_runs_in_its_sandbox(site):
    require("bwrap")
    one = site.machine("one", consul="gateways")
    check = service(inside=script(f"id -un; test ! -e {one.data_dir} && cat /local/well || exit 2"))
    site.run(job("web", web=f"{NETWORK}\n{shell('app', 'exec sleep 600', driver='exec', extra=check)}"))
    (allocation,) = site.running("web")
    wait_for_checks(one, inside="critical")
    (one.data_dir / "allocations" / allocation.id / "app/local/well").write_text("fine")
    assert wait_for_checks(one, inside="passing")["inside"].split() == ["nobody", "fine"]
