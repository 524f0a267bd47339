"""Container tasks, and a driver that runs them with no runner around it."""

import threading

from serai.host.docker import Endpoint
from serai.model.drivers import DRIVER_CONFIGS
from serai_workers.runner.drivers.docker.driver import ContainerDriver
from serai_workers.runner.drivers.docker.engine import Engine, container_name
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.supervisor.handle import Launcher, Supervisor
from tests.support.contexts import context_of
from tests.support.docker_engine import IMAGE
from tests.support.fleet import text


def container_task(script, config="", *, driver="docker", image=IMAGE, name="main", extra=""):
    return f"""task "{name}" {{
      driver = "{driver}"
      config {{
        image   = "{image}"
        command = "/bin/sh"
        args    = ["-c", {text(script)}]
        {config}
      }}
      resources {{ memory = 32 }}
      {extra}
    }}"""


class Trial:
    """Runs the first task of one group after another. `call` runs a function where the runner is to be."""

    def __init__(self, address, data_dir, call=lambda function, *args: function(*args)):
        self.engine, self.events, self.volumes = Engine(Endpoint("the engine", address)), [], ()
        self._data_dir, self._call, self._launcher, self._started = data_dir, call, Launcher(), []
        self.allow()

    def allow(self, **settings):
        self._settings = RunnerSettings(data_dir=self._data_dir, docker_network_image=IMAGE, **settings)

    def prepare(self, group, **node):
        self.context = context_of(group, self._data_dir, **node)
        task, folders = self.context.group.tasks[0], Folders.of(self._data_dir, self.context.allocation.id)
        folders.make(task.name)
        self.run, self.folder = Run(self.context.allocation.id, task, 1, folders), folders.task(task.name)
        self.driver = ContainerDriver(DRIVER_CONFIGS[task.driver], self.engine, self._settings, self._launcher)

    def start(self, group=None):
        if group:
            self.prepare(group)
        self._started.append((self.driver, self.run))
        note = lambda kind, message: self.events.append(message)  # noqa: E731
        task_config = TaskConfig(self.context, self.run.task, {}, self.volumes, (), threading.Event(), note)
        return self._call(self.driver.start, self.run, task_config)

    def output(self, group=None):
        """What the task printed, once it has succeeded."""
        code, logs = self.start(group).wait().code, self.run.folders.shared / "logs"
        Supervisor(self.run.state_dir).join()
        assert code == 0, [log.read_text() for log in logs.iterdir()]
        return (logs / f"{self.run.task.name}.stdout.0").read_text()

    def swap_before_the_start(self, path, target):
        """Puts a link in the path's place at the last moment, as a task that runs beside this one could."""
        api = self.engine.api

        def start(name):
            del api.start
            path.rename(f"{path}.moved")
            path.symlink_to(target)
            api.start(name)

        api.start = start

    def details(self):
        return self.engine.api.inspect_container(container_name(self.run))

    def close(self):
        while self._started:
            driver, run = self._started.pop()
            self._call(driver.remove, run)
        self._launcher.close()
