"""Following a deployment to its end: redrawn in place on a terminal, and printed anew at each change elsewhere."""

import io
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from typing import TypeVar

import click

from serai.client import Client, operations_of
from serai.client.retrying import retry_for
from serai.client.waiting import UNAVAILABLE_TIMEOUT_S
from serai.model.commands import command_line
from serai.model.deployment import Deployment
from serai.model.problem import UnavailableError
from serai.model.record import job_key
from serai_workers.cli.deployment.view import show_deployment
from serai_workers.cli.display import output
from serai_workers.cli.display.placement_failures import show_failures, why_hint

FAILED = 1
BLOCKED = 2
POLL_S = 0.1
WORKER_CHECK_S = 1.0

T = TypeVar("T")
Show = Callable[[Deployment], None]


class DeploymentMonitor:
    """Follows deployments in the namespace of `client`. A quiet monitor prints nothing, and only waits."""

    def __init__(self, client: Client, *, verbose: bool, quiet: bool) -> None:
        self.client, self.verbose, self.quiet = client, verbose, quiet

    def say(self, text: str) -> None:
        if not self.quiet:
            output.line(text)

    def exit_code_of_ended(self, ended: Deployment) -> int:
        """The exit code for an unchanged job, whose deployment had already ended."""
        if ended.status != "failed":
            return 0
        self.say(f"The job is unchanged, and its deployment had failed: {ended.description}")
        live = [each for each in self.client.allocations(ended.job_id) if each.live]
        if any(each.job_version != ended.job_version for each in live):
            self.say("An older version still runs. Change the job to start a new deployment.")
            return FAILED
        not_unhealthy = Counter(each.group for each in live if each.healthy is not False)
        if any(not_unhealthy[name] < group.desired for name, group in ended.groups.items()):
            self.say("Some of its allocations are failed or unhealthy. Change the job to start a new deployment.")
            return FAILED
        return 0

    def follow_if_it_has_runners(self, deployment: Deployment) -> tuple[int, Deployment]:
        """As `follow`, but returns at once if no runner will report on the allocations, and so no progress can come."""
        if deployment.status == "failed" or self._has_runners(deployment):
            return self.follow(deployment)
        if deployment.without_runner:
            self.say(deployment.description)
        if deployment.active and _waits_for_promotion(deployment):
            self.say(_promotion_hint(deployment))
        return 0, deployment

    def follow(self, started: Deployment) -> tuple[int, Deployment]:
        """Returns the exit code and the deployment as it ended. A rollback is followed too, and is still a failure."""
        self.say(f'==> Monitoring deployment "{output.short(started.id, self.verbose)}"')
        with self._display() as show:
            for deployment in self.updates(started):
                show(deployment)
                if not deployment.active or self._is_blocked(deployment):
                    break
        if deployment.active:
            self._explain_blockage(deployment)
            return BLOCKED, deployment
        if deployment.status == "failed":
            self._explain_failure(deployment)
        self.follow_rollback(deployment)
        return (0 if deployment.status == "successful" else FAILED), deployment

    def follow_rollback(self, failed: Deployment) -> None:
        if failed.reverted_to is not None and (rollback := self._rollback_of(failed)):
            self.say("")
            self.follow(rollback)

    def updates(self, deployment: Deployment) -> Iterator[Deployment]:
        return self._poll(lambda: self.client.deployment(deployment.id))

    def _poll(self, read: Callable[[], T]) -> Iterator[T]:
        """Yields each result of `read`, through short outages. Raises once no placement worker could change it."""
        worker_seen_at = checked_at = time.monotonic()

        def read_and_check_workers() -> T:
            nonlocal worker_seen_at, checked_at
            value = read()
            if time.monotonic() - checked_at > WORKER_CHECK_S:
                checked_at = time.monotonic()
                if "placement" not in operations_of(self.client).queues_without_workers():
                    worker_seen_at = checked_at
            return value

        while True:
            yield retry_for(worker_seen_at + UNAVAILABLE_TIMEOUT_S - time.monotonic(), read_and_check_workers)
            if time.monotonic() - worker_seen_at > UNAVAILABLE_TIMEOUT_S:
                raise UnavailableError(
                    "No placement worker is running, so the deployment waits: run `serai worker placement`."
                )
            time.sleep(POLL_S)

    def _has_runners(self, deployment: Deployment) -> bool:
        return operations_of(self.client).job_expects_runners(job_key(deployment.namespace, deployment.job_id))

    def _is_blocked(self, deployment: Deployment) -> bool:
        state = next(self._poll(lambda: self.client.job(deployment.job_id))).state
        return bool(state.blocked_eval) and state.deployment_id == deployment.id

    def _explain_blockage(self, deployment: Deployment) -> None:
        blocked = [each for each in self.client.evaluations(deployment.job_id) if each.status == "blocked"]
        if blocked and not self.quiet:
            output.line()
            output.line("==> The deployment goes on, but failed to place all allocations:")
            show_failures(blocked[-1].failures, "    ")
            output.line(f"    {why_hint(deployment.namespace, deployment.job_id)}")

    def _explain_failure(self, deployment: Deployment) -> None:
        """Names the latest allocation that went wrong, which is the next thing that anyone would look for."""
        own = [each for each in self.client.allocations(deployment.job_id) if each.deployment_id == deployment.id]
        if bad := [each for each in own if each.healthy is False or each.client_status == "failed"]:
            name, state = output.short(bad[-1].id, self.verbose), bad[-1].state
            self.say("")
            self.say(f'Allocation "{name}" was unhealthy' + (f": {state.description}" if state.description else ""))
            self.say(f"Run `serai alloc status {name}` to see its events.")

    def _rollback_of(self, failed: Deployment) -> Deployment | None:
        """Waits for the deployment of the auto-revert.

        None if it has none, or if the revert was refused because the job had changed meanwhile.
        """
        deadline = time.monotonic() + UNAVAILABLE_TIMEOUT_S
        for found in self._poll(lambda: self.client.deployments(failed.job_id)):
            later = [each for each in found if each.job_version > failed.job_version]
            if later or time.monotonic() > deadline:
                break
        return later[0] if later else None

    def _display(self) -> AbstractContextManager[Show]:
        if self.quiet:
            return nullcontext(lambda deployment: None)
        return self._live_display() if sys.stdout.isatty() else self._appending_display()

    @contextmanager
    def _live_display(self) -> Iterator[Show]:
        from rich.console import Group
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner, shown = Spinner("dots"), ""
        with Live(spinner, redirect_stdout=False, transient=True) as live:

            def redraw(deployment: Deployment) -> None:
                nonlocal shown
                shown = self._text(deployment)
                spinner.update(text=f"In progress for {output.duration(time.time() - deployment.created_at)}")
                live.update(Group(spinner, Text(shown, no_wrap=True, overflow="ellipsis")))

            yield redraw
        click.echo(shown)

    @contextmanager
    def _appending_display(self) -> Iterator[Show]:
        shown = ""

        def append(deployment: Deployment) -> None:
            nonlocal shown
            if (text := self._text(deployment)) != shown:
                shown = text
                click.echo(f"\n{output.timestamp(time.time())}\n{text}")

        yield append

    def _text(self, deployment: Deployment) -> str:
        with redirect_stdout(io.StringIO()) as text:
            show_deployment(deployment, self.verbose)
            if deployment.active and _waits_for_promotion(deployment):
                output.line()
                output.line(_promotion_hint(deployment))
        return text.getvalue().rstrip()


def _waits_for_promotion(deployment: Deployment) -> bool:
    unpromoted = [group for group in deployment.groups.values() if group.awaits_promotion]
    return deployment.needs_manual_promotion and all(group.canaries_healthy for group in unpromoted)


def _promotion_hint(deployment: Deployment) -> str:
    return f"The canaries wait for `{command_line('job promote', deployment.job_id, namespace=deployment.namespace)}`."
