"""Which of an allocation's health checks are reported as failing, for `serai why`."""

from collections.abc import Callable, Iterable, Sequence

from serai.model.allocation import FailingCheck
from serai_workers.runner.allocation.health import Observation

POLL_S = 2.0
GRACE_S = 3.0
"""Most checks fail for a moment while their task starts, which is not worth a report."""
REFRESH_S = 10.0
"""An output that differs each time is reported no more often than this."""
MAX_OUTPUT_LENGTH = 300


class FailingChecks:
    """`reported` is what an earlier runner last reported. `hide` takes the secrets out of a text."""

    def __init__(self, reported: Iterable[FailingCheck], hide: Callable[[str], str]) -> None:
        self._hide = hide
        self._known = {(each.service, each.name): each for each in reported}
        self._refreshed_at = 0.0

    def update(self, observed: Sequence[Observation], now: float) -> tuple[FailingCheck, ...]:
        """The checks that have failed for `GRACE_S` or longer."""
        earlier, self._known = self._known, {}
        refresh = now >= self._refreshed_at + REFRESH_S
        for each in observed:
            result, key = each.result, (each.service, each.result.name)
            # Consul calls a check critical until it has first run, and it has no output until then.
            if result.status == "pending" or result.status == "passing" or not result.output:
                continue
            old = earlier.get(key)
            if old and old.status == result.status and not refresh and now >= old.since + GRACE_S + POLL_S:
                self._known[key] = old
                continue
            self._known[key] = FailingCheck(
                name=result.name,
                service=each.service,
                task=each.task,
                status=result.status,
                output=" ".join(self._hide(result.output).split())[:MAX_OUTPUT_LENGTH],
                since=old.since if old else now,
            )
        if refresh:
            self._refreshed_at = now
        return tuple(each for each in self._known.values() if now >= each.since + GRACE_S)
