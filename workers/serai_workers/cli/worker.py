"""`serai worker NAME`. A worker's `worker` module has `run(settings)`, and its settings class as `SETTINGS`."""

from importlib import import_module

import click

from serai import logs
from serai_workers.cli.flags import command
from serai_workers.cli.format_watch import ending_on_newer_format
from serai_workers.cli.setting_flags import read_settings, setting_flags


def __getattr__(name: str) -> click.Command:
    if name.startswith("_"):
        raise AttributeError(name)
    worker = import_module(f"serai_workers.{name}.worker")

    @command
    @setting_flags(worker.SETTINGS)
    def run(**flags: str | None) -> None:
        settings = read_settings(worker.SETTINGS, flags)
        logs.configure(name, settings.log_level)
        with ending_on_newer_format(settings.redis_url):
            worker.run(settings)

    return run
