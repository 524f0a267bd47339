"""The container drivers' attributes against a real engine: Podman's Docker socket, on storage of its own."""

import tempfile

from tests.support.cluster import stop
from tests.support.programs import require, require_root, wait_for
from tests.support.stories import running, small_job

JOBS = ("web", "podman", "containerd-driver")


def test_a_job_waits_for_the_engine_and_the_driver_goes_with_it(cluster):
    require_root()
    runc, client = require("runc"), cluster.boot()
    # Podman refuses a run folder with a path as long as pytest's.
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix://{folder}/docker.sock"
        cluster.worker("probe", DOCKER_HOST=address, CONTAINER_HOST=address)
        wait_for("the node", client.nodes)
        assert client.submit(small_job("web")).wait(60).failures["main"].constraint_filtered == {"missing drivers": 1}
        for driver in JOBS[1:]:
            assert client.submit(small_job(driver).replace('"docker"', f'"{driver}"')).wait(60).failures

        flags = f"""--root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp --network-config-dir {folder}/net
            --storage-driver vfs --cgroup-manager cgroupfs --events-backend file --runtime {runc}"""
        # With it, Podman's own command is only a client.
        del cluster.env["CONTAINER_HOST"]
        podman = cluster.start("podman", *flags.split(), "system", "service", "--time=0", address)
        try:
            wait_for("the allocations", lambda: all(running(client, name) for name in JOBS))
            version = client.node("local").attributes["driver.docker.version"]
            assert version in cluster.run("--version", program="podman")[1]
        finally:
            stop(podman)
        wait_for("the loss", lambda: not {"driver.docker", "driver.podman"} & {*client.node("local").attributes})
        assert f"Cannot reach Docker at {address}" in cluster.run("node", "status", "local")[1]
