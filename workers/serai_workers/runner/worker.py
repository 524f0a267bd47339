"""The runner worker: one a machine. It runs the allocations that were placed here, and reports on them."""

import gc
import signal
import threading
from functools import partial

import structlog

from serai import node_api
from serai.host import identity
from serai.model.problem import SeraiError
from serai.threads import keep_running
from serai_workers.runner import assembly, requests
from serai_workers.runner.cluster_link import ClusterLink
from serai_workers.runner.extensions import Extensions
from serai_workers.runner.machine import Machine
from serai_workers.runner.metering.reports import report_forever
from serai_workers.runner.network.requirements import NetworkRequirements
from serai_workers.runner.node_allocations import NodeAllocations
from serai_workers.runner.reporter import AllocationReporter
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state import garbage_collection

SETTINGS = RunnerSettings
LAST_REPORT_S = 2.0

log = structlog.get_logger()


def run(settings: RunnerSettings) -> None:
    """Returns after SIGTERM or SIGINT. Tasks go on, and the next runner takes them over."""
    stopping, data_dir = threading.Event(), settings.data_dir
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with identity.machine_lock(data_dir, "runner"):
        node_id = identity.node_id(data_dir)
        identity.refuse_if_duplicate(data_dir, node_id)
        requirements = NetworkRequirements(settings)
        requirements.report()
        api = node_api.connect(settings, node_id)
        reporter = AllocationReporter(api)
        extensions = assembly.extensions(settings, api, reporter)
        machine = Machine(settings, extensions, reporter.set_state)
        reporter.output_of = machine.outputs.of
        allocations = NodeAllocations(api, node_id, machine)
        link = ClusterLink(api, allocations, reporter, stopping)
        gc.freeze()  # Or each collection would walk every imported module.
        if allocations.records_may_be_copied:
            link.wait_for_claim()
        if not stopping.is_set():
            _take_over(allocations, extensions)
            log.info("worker started", node=node_id, cluster=api.address, allocations=len(allocations.unfinished()))
            keep_running("cluster link", link.follow)
            keep_running("cut-off watch", link.watch_for_cut_off)
            keep_running("requests", partial(requests.serve, api, allocations))
            keep_running("network requirements", partial(requirements.watch, stopping))
            keep_running("collection", partial(garbage_collection.collect_forever, allocations, settings))
            if every_s := settings.usage_interval_s:
                keep_running("usage reports", partial(report_forever, api, allocations, every_s, stopping))
        # A signal may reach another thread, which would not interrupt an endless wait.
        while not stopping.wait(0.5):
            pass
        if link.displaced:
            reporter.close()
            allocations.give_up("Another machine has become this node")
            raise identity.mark_duplicate(data_dir, node_id)
        if settings.stop_tasks_on_exit:
            allocations.suspend()
        reporter.flush(LAST_REPORT_S)
    log.info("worker stopped")


def _take_over(allocations: NodeAllocations, extensions: Extensions) -> None:
    allocations.restore()
    kept = {runner.id for runner in allocations.unfinished()}
    for part in (extensions.networks, *extensions.providers.values()):
        try:
            if part:
                part.recover(kept)
        except (SeraiError, OSError) as error:
            log.warning("could not clear away what an earlier runner left", reason=str(error))
    # Sync first, so that an allocation which was moved meanwhile is not restarted. Without Redis, all carry on.
    try:
        allocations.sync(begin=False)
    except SeraiError as error:
        log.warning("carrying on without word from the cluster", reason=str(error))
    allocations.begin()
