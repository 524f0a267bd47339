"""`why -from` on a real Nomad that runs tasks, behind mutual TLS."""

import json
import shlex
import ssl
from contextlib import closing

import httpx
import pytest

from serai.model.problem import UnavailableError
from serai.nomad.api import NomadApi
from serai.nomad.settings import NomadSettings
from tests.support.certificates import Certificates
from tests.support.cluster import Cluster
from tests.support.fleet import job, shell
from tests.support.nomad import start_dev_agent
from tests.support.programs import require_root, wait_for

CHECKED = """network {
  port "http" {}
}
service {
  provider = "nomad"
  port = "http"
  check {
    type = "tcp"
    interval = "1s"
    timeout = "1s"
  }
}
"""
SLEEPER = shell("app", "exec sleep 600")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require_root()
    with closing(Cluster(tmp_path_factory.mktemp("nomad"))) as cluster:
        files = Certificates(cluster.folder / "tls")
        tls = {"ca_file": files.authority, "cert_file": files.certificate, "key_file": files.key}
        port = start_dev_agent(cluster, tls=tls | {"http": True, "verify_https_client": True})
        cluster.nomad = f"https://127.0.0.1:{port}"
        cluster.env |= {"NOMAD_CACERT": str(files.authority), "NOMAD_CLIENT_CERT": str(files.certificate)}
        cluster.env["NOMAD_CLIENT_KEY"] = str(files.key)
        context = ssl.create_default_context(cafile=files.authority)
        context.load_cert_chain(files.certificate, files.key)
        with httpx.Client(base_url=f"{cluster.nomad}/v1", verify=context, trust_env=False, timeout=60) as http:
            fill(http)
            yield cluster
            http.delete("/job/deaf")
            wait_for("the stop", lambda: allocation_of(http, "deaf")["ClientStatus"] == "complete")


def allocation_of(http, name):
    return next(iter(http.get(f"/job/{name}/allocations").json()), {})


def fill(http):
    wait_for("a node", lambda: http.get("/nodes").json(), timeout_s=120, ignore=(httpx.HTTPError, ValueError))
    for text in (job("crash", shell("app", "echo no-config >&2; exit 3")), job("deaf", CHECKED, SLEEPER)):
        parsed = http.post("/jobs/parse", json={"JobHCL": text}).raise_for_status().json()
        http.put("/jobs", json={"Job": parsed}).raise_for_status()
    wait_for("the crash", lambda: allocation_of(http, "crash").get("ClientStatus") == "failed", timeout_s=120)
    wait_for("the start", lambda: allocation_of(http, "deaf").get("ClientStatus") == "running", timeout_s=120)
    checks = f"/client/allocation/{allocation_of(http, 'deaf')['ID']}/checks"
    wait_for("the check", lambda: "failure" in http.get(checks).text)


def test_a_failed_task_is_followed_to_its_exit_code_and_output(site):
    code, text = site.run("why", "-from", site.nomad, "-json", "crash")
    assert code == 0, text
    chain = next(each for each in json.loads(text)["chains"] if each["task"] == "app")
    assert (chain["node"], chain["exit_code"], chain["output"]["stderr"]) == ("local", 3, ["no-config"])
    program, *arguments = shlex.split(next(step["command"] for step in chain["next"] if " logs " in step["command"]))
    assert (program, site.run(*arguments, program=program)) == ("nomad", (0, "no-config\n"))


def test_a_failing_check_is_named(site):
    code, text = site.run("why", "-from", site.nomad, "deaf")
    assert code == 0 and "connection refused" in text, text


def nodes_of(site, **environ):
    with closing(NomadApi(NomadSettings.read(site.nomad, site.env | environ))) as api:
        return [node["Name"] for node in api.get_list("nodes")]


@pytest.mark.parametrize(
    ("environ", "named"),
    [
        ({"NOMAD_CACERT": ""}, "NOMAD_CACERT"),
        ({"NOMAD_TLS_SERVER_NAME": "other.test"}, "NOMAD_TLS_SERVER_NAME"),
        ({"NOMAD_CLIENT_CERT": "", "NOMAD_CLIENT_KEY": ""}, "NOMAD_CLIENT_CERT"),
    ],
)
def test_a_failure_of_tls_names_the_variable_to_set(site, environ, named):
    with pytest.raises(UnavailableError, match=named):
        nodes_of(site, **environ)


def test_the_check_of_the_certificate_can_be_turned_off(site):
    assert nodes_of(site, NOMAD_CACERT="", NOMAD_SKIP_VERIFY="true") == ["local"]
