"""What the fork server imports once, so that a thousand restarts do not cost a thousand seconds."""

from importlib import import_module

from serai.warm_up import warm_up

for name in ("validator", "placement", "keeper", "probe", "runner", "api"):
    import_module(f"serai_workers.{name}.worker")
warm_up()
