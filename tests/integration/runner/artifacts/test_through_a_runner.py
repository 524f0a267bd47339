"""A job with artifacts from git and S3, on a real runner."""

import shutil
import socket
from base64 import b64encode

import pyzstd

from tests.support.artifacts import tar
from tests.support.fleet import events, job, shell
from tests.support.git_servers import commit, sshd
from tests.support.minio import KEY_ID, SECRET, minio


def test_a_task_runs_what_it_fetched_and_a_stop_ends_a_clone(fleet, home):
    commit(home / "app", {"bin/run": b"#!/bin/sh\ncat local/data/greeting\n"})
    with sshd(home) as ssh, minio(home) as s3:
        (home / ".ssh").mkdir()
        shutil.copy(ssh.known_hosts, home / ".ssh")
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}
        fleet.add("one", HOME=str(home), SERAI_META='{"branch": "main"}', SERAI_ARTIFACT_CREDENTIALS="s3", **keys)
        (admin := s3.client("s3")).create_bucket(Bucket="bucket")
        admin.put_object(Bucket="bucket", Key="data.tar.zst", Body=pyzstd.compress(tar(greeting=b"hello\n")))
        key = b64encode(ssh.key.read_bytes()).decode()
        artifacts = f"""
        artifact {{
          source = "git::{ssh.url}{home}/app//bin"
          options {{
            ref    = "${{meta.branch}}"
            depth  = 1
            sshkey = "{key}"
          }}
        }}
        artifact {{
          source      = "s3::{s3.url}/bucket/data.tar.zst"
          destination = "${{NOMAD_TASK_DIR}}/data"
        }}"""
        done = fleet.complete(job("fetching", shell("main", "local/run", extra=artifacts), kind="batch"))
    assert done.client_status == "complete", events(done)
    assert fleet.output(done) == "hello\n"
    assert key[100:140] not in done.state.model_dump_json() + fleet.cluster.logs()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        artifact = f'artifact {{ source = "git://127.0.0.1:{silent.getsockname()[1]}/a" }}'
        stalled = fleet.submit(job("stalled", shell("main", "true", extra=artifact))).placements[0]
        with silent.accept()[0]:
            fleet.client.stop("stalled")
            assert fleet.finished(stalled).client_status == "complete"
    assert sorted(path.name for path in fleet.machines["one"].folder(stalled).iterdir()) == ["alloc", "main"]
