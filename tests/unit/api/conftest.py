import pytest

import serai
from tests.support.api import serving
from tests.support.programs import wait_for
from tests.support.stories import small_job

ATTRIBUTES = {"driver.docker": "1", "kernel.name": "linux", "os.name": "debian"}


@pytest.fixture
def http(pipeline, tmp_path):
    with serving(pipeline, data_dir=tmp_path) as client:
        yield client


@pytest.fixture
def add_node(pipeline):
    def add(name, **fields):
        size = {"cpu_mhz": 4000, "memory_mb": 4096, "disk_mb": 50_000, "attributes": ATTRIBUTES}
        pipeline.client.report_nodes([serai.Node(name=name, **size | fields)])
        return pipeline.client.node(name).id

    return add


@pytest.fixture
def run(http):
    """Registers a job by name, or as HCL, and gives its evaluation once that is done."""

    def register(source, **params):
        job = http.post("/v1/jobs/parse", json={"JobHCL": source if "{" in source else small_job(source)}).json()
        receipt = http.put("/v1/jobs", json={"Job": job}, params=params).raise_for_status().json()
        path = f"/v1/evaluation/{receipt['EvalID']}"
        if receipt["EvalID"]:
            return wait_for("the evaluation", lambda: (found := http.get(path).json())["Status"] != "pending" and found)
        return None

    return register
