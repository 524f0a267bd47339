"""Generated requests, valid and not, never get a 500. For a longer run, set SCHEMATHESIS_EXAMPLES."""

import json
import os

import serai
from tests.support.stories import small_job

# The event stream has no end, and a wait is kept short so that a generated index does not block.
CONFIG = """
[parameters]
"query.wait" = "1ms"
{identifiers}

[[operations]]
include-path = "/v1/event/stream"
enabled = false
"""


def generate(cluster, http, **identifiers):
    lines = "\n".join(f'"path.{name}" = {json.dumps(value)}' for name, value in identifiers.items())
    (cluster.folder / "schemathesis.toml").write_text(CONFIG.format(identifiers=lines))
    examples = os.environ.get("SCHEMATHESIS_EXAMPLES", "5")
    options = f"--checks not_a_server_error --phases fuzzing --mode all --seed 1 --max-examples {examples}"
    options += " --include-path-regex ^/v1/ --generation-database none --suppress-health-check all"
    code, output = cluster.run("run", f"{http.base_url}/openapi.json", *options.split(), program="schemathesis")
    assert code == 0, output
    assert "Traceback" not in (cluster.folder / "api.log").read_text()


def test_requests_about_nothing_get_no_server_error(http, cluster):
    generate(cluster, http)


def test_requests_about_real_records_get_no_server_error(http, cluster):
    attributes = {"driver.docker": "1", "kernel.name": "linux"}
    cluster.client.report_nodes(
        [serai.Node(name="one", cpu_mhz=999, memory_mb=999, disk_mb=999, attributes=attributes)]
    )
    (placed,) = cluster.client.submit(small_job("web")).wait(60).placements
    names = {"alloc_id": placed.id, "eval_id": placed.eval_id, "deployment_id": placed.deployment_id}
    generate(cluster, http, job_id="web", node_id=placed.node_id, **names)
