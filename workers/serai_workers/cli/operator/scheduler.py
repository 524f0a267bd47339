"""`serai operator scheduler`."""

import click

from serai.client import Client
from serai.cluster.upkeep import JOB_TYPES
from serai.model.scheduler_config import Algorithm, SchedulerConfig
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, json_switch, option, with_client


def _show(config: SchedulerConfig, as_json: bool) -> None:
    if as_json:
        output.print_json(config)
        return
    preemption = [(f"Preemption {kind.capitalize()} Scheduler", kind in config.preempting) for kind in JOB_TYPES]
    output.fields([("Scheduler Algorithm", config.algorithm), ("Pause Eval Broker", config.paused), *preemption])


@command
@json_switch
@with_client
def get_config(client: Client, as_json: bool) -> None:
    _show(client.scheduler_config(), as_json)


@command
@option("scheduler-algorithm", "algorithm", type=click.Choice(["binpack", "spread"]), help="How nodes are scored.")
@option("pause-eval-broker", "paused", type=bool, help="Whether placement is paused. Work then waits in its queue.")
@option("preempt-service-scheduler", "service", type=bool, help="Whether service jobs may evict others.")
@option("preempt-batch-scheduler", "batch", type=bool, help="Whether batch jobs may evict others.")
@option("preempt-system-scheduler", "system", type=bool, help="Whether system jobs may evict others.")
@option("preempt-sysbatch-scheduler", "sysbatch", type=bool, help="Whether sysbatch jobs may evict others.")
@json_switch
@with_client
def set_config(
    client: Client, algorithm: Algorithm | None, paused: bool | None, as_json: bool, **preempts: bool | None
) -> None:
    before = client.scheduler_config().preempting
    preempting = [kind for kind, asked in preempts.items() if (kind in before if asked is None else asked)]
    _show(client.configure_scheduler(algorithm=algorithm, preempting=preempting, paused=paused), as_json)
