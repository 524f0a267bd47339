"""A whole cluster in a lab: Redis and the shared workers on the switch; Consul, a probe and a runner on each host."""

import json
import os
import shutil
import sys
import urllib.request
from pathlib import Path

import serai
from serai_workers.runner.network import namespace
from tests.integration.runner.mesh.agent import Agent, consul_with_gateways, version_of
from tests.integration.runner.mesh.leftovers import leftovers
from tests.integration.runner.mesh.stand_ins.newer_consul import newer_consul
from tests.support.executables import script
from tests.support.hosts import PATH
from tests.support.programs import cni_plugins, require, wait_for

STAND_INS = Path(__file__).with_name("stand_ins")
REAL_ENVOY = shutil.which("envoy", path=PATH)


def start_consul(lab, host, folder, knows, **options):
    """An agent that knows "gateways" or "transparent proxies". For the latter, an older one stands behind a front."""
    if knows == "gateways":
        return Agent(host, folder, program=consul_with_gateways(), **options).start()
    if version_of(require("consul")) >= (1, 12):
        return Agent(host, folder, **options).start()
    lab.enter_context(newer_consul(host, 8500, 8499))
    return Agent(host, folder, program=consul_with_gateways(), http_port=8499, **options).start()


class Machine:
    def __init__(self, site, host, agent, env):
        self.host, self.agent, self._site, self._env = host, agent, site, env
        self.data_dir = Path(env["SERAI_DATA_DIR"])
        self.runner = None

    def worker(self, name):
        log = self._site.folder / f"{name}-{self.host.name}.log"
        return self.host.start(require("serai"), "worker", name, log=log, env=self._env)

    def start_runner(self):
        self.runner = self.worker("runner")

    def crash_runner(self):
        self.runner.kill()
        self.runner.wait()

    def fetch(self, url, *, inside=None, headers=None):
        """The body at a URL, asked for from this host or from inside one of its allocations."""

        def get():
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(urllib.request.Request(url, headers=headers or {}), timeout=10) as response:
                return response.read().decode()

        if inside:
            return self.host.call(namespace.inside, Path("/run/serai/netns", inside.id), get)
        return self.host.call(get)

    def wait_until_clean(self):
        def left():
            notes = [path for kind in ("networks", "consul", "relays") for path in self.data_dir.glob(f"{kind}/*")]
            return [*leftovers(self.host), *notes, *(self.agent.services() if self.agent else ())]

        def clean():
            assert left() == []
            return True

        wait_for("clean-up", clean, ignore=AssertionError)


class Site:
    def __init__(self, lab, folder, *redis_options):
        self.lab, self.folder, self.machines = lab, folder, []
        self.cni_record = folder / "consul-cni.json"
        self._env = {"SERAI_REDIS_URL": f"unix://{folder}/redis.sock", "CHECKPOINT_DISABLE": "1", "HOME": str(folder)}
        options = ("--port", 0, "--unixsocket", folder / "redis.sock", "--save", "", "--dir", folder, *redis_options)
        lab.switch.start(require("redis-server"), *options, log=folder / "redis.log")
        wait_for("Redis", (folder / "redis.sock").exists)
        for name in ("validator", "placement", "keeper"):
            lab.switch.start(require("serai"), "worker", name, log=folder / f"{name}.log", env=self._env)
        self.client = lab.enter_context(serai.Client(self._env["SERAI_REDIS_URL"]))

    def machine(self, name, *, host=None, consul="real", env=None, **settings):
        """`consul` is "real" for the one on PATH, what another has to know (see `start_consul`), or None."""
        host, agent, programs = host or self.lab.host(name), None, self.folder / "bin"
        join = self.machines[0].host if self.machines else None
        if consul == "real":
            agent = Agent(host, self.folder, join=join).start()
        elif consul:
            agent = start_consul(self.lab, host, self.folder, consul, join=join)
            self.install_mesh_programs(agent.program)
        settings = {
            "data_dir": self.folder / name,
            "node_name": name,
            "raw_exec": "true",
            "cni_path": f"{self.folder}/cni:{cni_plugins()}",
            "cni_config_dir": self.folder / "cni-config",
            **settings,
        }
        env = (
            self._env | (env or {}) | {"PATH": f"{programs}:{PATH}", "DOCKER_HOST": f"unix://{self.folder}/docker.sock"}
        )
        env |= {f"SERAI_{k.upper()}": json.dumps(v) if isinstance(v, dict) else str(v) for k, v in settings.items()}
        self.machines.append(machine := Machine(self, host, agent, env))
        machine.worker("probe")
        machine.start_runner()
        wait_for("the node", lambda: any(node.name == name and node.has_runner for node in self.client.nodes()))
        return machine

    def install_mesh_programs(self, consul):
        """Puts that `consul` on the runners' PATH, and stand-ins for what else the mesh needs and the machine lacks."""
        python, programs = Path(sys.executable).resolve(), self.folder / "bin"
        script(programs / "consul", f'exec {consul} "$@"')
        if not REAL_ENVOY:
            script(programs / "envoy", f'exec {python} {STAND_INS}/envoy.py "$@"')
        real = shutil.which("consul-cni", path=os.pathsep.join([PATH, str(cni_plugins())])) or ""
        script(self.folder / "cni/consul-cni", f"exec {python} {STAND_INS}/consul_cni.py {self.cni_record} {real}")

    def run(self, text):
        return self.client.submit(text).wait(timeout=60)

    def stop(self, job_id):
        self.client.stop(job_id).wait(timeout=60)
        wait_for("the stop", lambda: all(one.state.finished for one in self.client.allocations(job_id)), 180)

    def running(self, job_id, count=1, timeout_s=90):
        def ready():
            found = [
                one
                for one in self.client.allocations(job_id)
                if one.live and one.state.tasks and all(task.state == "running" for task in one.state.tasks.values())
            ]
            assert len(found) == count, self.events(job_id)
            return sorted(found, key=lambda one: (one.group, one.node, one.index))

        return wait_for(f"{count} running", ready, timeout_s, ignore=AssertionError)

    def events(self, job_id):
        tasks = (task for one in self.client.allocations(job_id) for task in one.state.tasks.values())
        return "\n".join(event.message for task in tasks for event in task.events)

    def wait_for_event(self, job_id, text):
        def seen():
            events = self.events(job_id)
            assert text in events, events
            return events

        return wait_for(f"event {text!r}", seen, ignore=AssertionError)
