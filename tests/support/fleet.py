"""Machines with a probe and a runner each, all on this host, and the jobs that tests run on them."""

import json
import random
import signal
import sys
from contextlib import suppress

import psutil

from tests.support.cluster import stop
from tests.support.programs import WORKER, WORKERS, wait_for

PORTS_A_MACHINE = 200

# Answers with its version. It ends quietly on SIGINT, once the request in hand is answered.
WEB_SERVER = """
import http.server, os, signal

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        sick = os.environ["VERSION"] == "bad" or os.path.exists("local/sick")
        self.send_response(500 if sick else 200)
        self.end_headers()
        self.wfile.write(os.environ["VERSION"].encode())

stopping = []
signal.signal(signal.SIGINT, lambda *_: stopping.append(True))
server = http.server.HTTPServer((os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])), Handler)
server.timeout = 0.1
while not stopping:
    server.handle_request()
"""


def text(value):
    """A Python value as HCL."""
    return json.dumps(value).replace("${", "$${").replace("%{", "%%{")


def task(name, *argv, extra="", memory=32, driver="raw_exec", config=""):
    return f"""task "{name}" {{
      driver = "{driver}"
      config {{
        command = {text(argv[0])}
        args    = {text(argv[1:])}
        {config}
      }}
      resources {{
        cpu    = 20
        memory = {memory}
      }}
      {extra}
    }}
    """


def shell(name, script, **options):
    return task(name, "/bin/sh", "-c", script, **options)


def job(name, *blocks, kind="service", attempts=0, delay="100ms"):
    """One group. A failed allocation is not replaced, so that a test can look at it."""
    return f"""job "{name}" {{
      type = "{kind}"
      group "main" {{
        ephemeral_disk {{ size = 110 }}
        restart {{
          attempts = {attempts}
          delay    = "{delay}"
          mode     = "fail"
        }}
        reschedule {{
          attempts  = 0
          unlimited = false
        }}
        {chr(10).join(blocks)}
      }}
    }}"""


def web(version="1", *, count=3, deadline_s=60, check="", extra="", tags=()):
    service = f"""
    count = {count}
    spread {{ attribute = "${{node.unique.name}}" }}
    network {{
      port "http" {{}}
    }}
    update {{
      min_healthy_time = "500ms"
      healthy_deadline = "{deadline_s}s"
      progress_deadline = "{3 * deadline_s}s"
      auto_revert      = true
    }}
    migrate {{ min_healthy_time = "500ms" }}
    service {{
      name     = "web"
      provider = "nomad"
      port     = "http"
      tags     = {text(list(tags))}
      check {{
        name     = "alive"
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
        {check}
      }}
    }}"""
    server = task("server", sys.executable, "-S", "-c", WEB_SERVER, extra=f'env {{ VERSION = "{version}" }}', memory=64)
    return job("web", service, server, extra, attempts=5)


class Machine:
    def __init__(self, cluster, name, first_port, env):
        self.cluster, self.name, self.data_dir = cluster, name, cluster.folder / name
        self.env = {
            "SERAI_NODE_NAME": name,
            "SERAI_DATA_DIR": str(self.data_dir),
            "SERAI_RAW_EXEC": "true",
            "SERAI_HOST_NETWORKS": '{"default": "127.0.0.1"}',
            "SERAI_MIN_DYNAMIC_PORT": str(first_port),
            "SERAI_MAX_DYNAMIC_PORT": str(first_port + PORTS_A_MACHINE - 1),
        } | env
        self.start_probe()
        self.start_runner()

    def start_probe(self):
        self.probe = self.cluster.start("serai", "worker", "probe", env=self.env, log=f"probe-{self.name}")

    def start_runner(self, **env):
        self.runner = self.cluster.start("serai", "worker", "runner", env=self.env | env, log=f"runner-{self.name}")

    def kill_runner(self):
        self.runner.kill()
        self.runner.wait()

    def folder(self, allocation):
        return self.data_dir / "allocations" / allocation.id


class Fleet:
    def __init__(self, cluster):
        self.cluster, self.client, self.machines = cluster, cluster.boot(), {}
        self.redis = cluster.processes[0]

    def add(self, *names, **env):
        for name in names:
            # Below the kernel's ephemeral ports, and apart from those of another cluster on this host.
            first_port = (
                20000
                + random.choice(range(WORKER % WORKERS, 12, WORKERS)) * 1000
                + len(self.machines) * PORTS_A_MACHINE
            )
            self.machines[name] = Machine(self.cluster, name, first_port, env)
        wait_for("runners", lambda: sum(node.has_runner for node in self.client.nodes()) == len(self.machines))
        return self.machines[names[0]]

    def submit(self, source):
        return self.client.submit(source).wait(timeout=60)

    def running(self, job_id, count=1):
        """The job's live allocations, once there are just so many and all run."""

        def settled():
            live = [found for found in self.client.allocations(job_id) if found.live]
            return len(live) == count and all(found.client_status == "running" for found in live) and live

        return wait_for(f"{count} running allocations of {job_id}", settled)

    def start(self, source):
        return self.running(self.submit(source).job_id)[0]

    def until(self, allocation, what, condition):
        return wait_for(what, lambda: condition(found := self.client.allocation(allocation.id)) and found)

    def finished(self, allocation):
        return self.until(allocation, "end of the allocation", lambda found: found.state.finished)

    def complete(self, source):
        """Runs a job of one allocation to its end."""
        return self.finished(self.submit(source).placements[0])

    def output(self, allocation, task="", **options):
        return b"".join(self.client.logs(allocation.id, task, **options)).decode()

    def processes(self, allocation=None):
        """The processes of tasks, as the kernel knows them."""
        prefix = str(self.machines[allocation.node].folder(allocation) if allocation else self.cluster.folder)
        found = psutil.process_iter(["environ", "name", "ppid"])
        return [each for each in found if (each.info["environ"] or {}).get("NOMAD_ALLOC_DIR", "").startswith(prefix)]

    def close(self):
        """Tasks outlive their runners, so they are ended here."""
        for machine in self.machines.values():
            machine.runner.terminate()
        for machine in self.machines.values():
            stop(machine.runner)

        def none_left():
            for process in (left := self.processes()):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            return not left

        wait_for("end of every task", none_left)


def events(allocation, task="main"):
    state = allocation.state.tasks.get(task)
    return [f"{event.type}: {event.message}" for event in state.events] if state else []
