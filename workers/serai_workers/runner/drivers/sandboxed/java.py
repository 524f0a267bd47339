"""The `java` driver: `exec`, with the host's JVM as the command."""

from serai.host import sandbox
from serai.model.drivers.sandboxed import JavaConfig
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.drivers.sandboxed.driver import Program
from serai_workers.runner.drivers.sandboxed.exec import Exec


class Java(Exec):
    def config(self, task_config: TaskConfig) -> JavaConfig:
        return JavaConfig.read(task_config.task.config)

    def host_paths(self) -> list[str]:
        return sandbox.host_paths([*self._settings.exec_host_folders, str(sandbox.find_java().parent.parent)])

    def program(self, run: Run, task_config: TaskConfig) -> Program:
        config = self.config(task_config)
        if config.class_name:
            # The JVM ignores a class after -jar, so the jar goes on the class path.
            class_path = ":".join(filter(None, (config.jar_path, config.class_path)))
            main = [*(("-cp", class_path) if class_path else ()), config.class_name]
        else:
            main = ["-jar", config.jar_path]
        env = {"CLASSPATH": config.class_path} if config.class_path else {}
        return self.running([str(sandbox.find_java()), *config.jvm_options, *main, *config.args], config, **env)
