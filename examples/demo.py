"""`make demo`: a job waits for something that this machine lacks, and runs the moment that it is there."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import serai

EXAMPLES = Path(__file__).resolve().parent
SERAI = [sys.executable, "-m", "serai_workers.cli"]
PATIENCE_S = 120


def environment(folder: Path) -> dict[str, str]:
    """A cluster of its own, which meets no Redis, Consul, Docker or serai that the machine already has."""
    with socket.create_server(("127.0.0.1", 0)) as redis, socket.create_server(("127.0.0.1", 0)) as api:
        redis_port, api_port = redis.getsockname()[1], api.getsockname()[1]
    (folder / "probes").mkdir()
    shutil.copyfile(EXAMPLES / "probes/dataset", folder / "probes/dataset").chmod(0o755)
    return {name: value for name, value in os.environ.items() if not name.startswith(("SERAI_", "NOMAD_"))} | {
        "SERAI_REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
        "SERAI_HTTP_ADDR": f"127.0.0.1:{api_port}",
        "SERAI_DATA_DIR": str(folder / "data"),
        "SERAI_PROBE_DIR": str(folder / "probes"),
        "SERAI_RAW_EXEC": "true",
        "SERAI_HOST_NETWORKS": '{"default": "127.0.0.1"}',
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        "CONSUL_HTTP_ADDR": f"unix://{folder}/consul.sock",
        "DOCKER_HOST": f"unix://{folder}/docker.sock",
        "DATASET_FILE": str(folder / "dataset.csv"),
    }


def say(text: str) -> None:
    print(f"\n{text}", flush=True)


def show(env: dict[str, str], *words: str, expect: int = 0) -> None:
    say(f"$ serai {' '.join(words)}")
    code = subprocess.run([*SERAI, *words], env=env, cwd=EXAMPLES, timeout=PATIENCE_S).returncode
    if code != expect:
        raise RuntimeError(f"that command exited with {code}, not {expect}")


def seconds_until(what: str, condition: Callable[[], object]) -> float:
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > PATIENCE_S:
            raise RuntimeError(f"no {what} after {PATIENCE_S} s")
        time.sleep(0.02)
    return time.monotonic() - start


def story(env: dict[str, str], client: serai.Client) -> None:
    show(env, "node", "status")

    say("# This job needs a data set of 1,000 rows, which the machine does not have.")
    show(env, "job", "run", "report.nomad.hcl", expect=2)

    say(f"# Now the data set arrives in {env['DATASET_FILE']}. Nobody resubmits or restarts anything.")
    Path(env["DATASET_FILE"]).write_text("".join(f"{row},{row * row}\n" for row in range(1000)))
    placed_s = seconds_until("placement", lambda: client.allocations("report"))
    say(f"# The job was placed {placed_s:.2f} s later.")

    seconds_until("healthy service", lambda: any(instance.passing for instance in client.services("report")))
    show(env, "events")
    show(env, "job", "status", "report")
    show(env, "service", "info", "report")

    (instance,) = client.services("report")
    url = f"http://{instance.address}:{instance.port}/"
    say(f"# The task is running, and {url} answers:")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE_S) as answer:
        print(answer.read().decode(), end="", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="serai-demo-") as name, tempfile.TemporaryFile("w+") as log:
        env = environment(Path(name))
        say("$ serai dev")
        with subprocess.Popen([*SERAI, "dev"], env=env, stdout=subprocess.PIPE, stderr=log, text=True) as dev:
            try:
                for line in dev.stdout or ():
                    print(line, end="", flush=True)
                    if "serai is ready" in line:
                        break
                else:
                    raise RuntimeError("serai dev did not start")
                with serai.Client(env["SERAI_REDIS_URL"]) as client:
                    story(env, client)
            except (RuntimeError, serai.SeraiError) as error:
                log.seek(0)
                sys.exit(f"The demo failed: {error}. The workers said:\n{log.read()}")
            finally:
                dev.terminate()
                dev.communicate()
    say("# Everything is stopped and removed. `.venv/bin/serai dev` starts a cluster to keep.")


if __name__ == "__main__":
    main()
