"""A real MinIO on loopback, which checks S3's signatures."""

import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import botocore.session
import httpx

from tests.support.programs import free_ports, require_unpacked, stop, wait_for

KEY_ID, SECRET = "the-key", "hush/hush+secret"


@contextmanager
def minio(folder):
    """Yields its `url`, and `client(service)` for its administrator."""
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    env = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    argv = [require_unpacked("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with (folder / "minio.log").open("w") as log:
        process = subprocess.Popen(argv, env=env | {"HOME": str(folder), "CI": "true"}, stdout=log, stderr=log)

    def client(service):
        keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
        return botocore.session.Session().create_client(service, "us-east-1", endpoint_url=url, **keys)

    try:
        ready = f"{url}/minio/health/cluster"
        wait_for("MinIO", lambda: httpx.get(ready, trust_env=False).is_success, 120, ignore=(httpx.HTTPError,))
        yield SimpleNamespace(url=url, client=client)
    finally:
        stop(process)
