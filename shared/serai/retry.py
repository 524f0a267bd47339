"""How serai waits between attempts. A job's own restart and reschedule rules are not here."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, wait_random_exponential

T = TypeVar("T")
Errors = type[Exception] | tuple[type[Exception], ...]


class RetryPolicy(NamedTuple):
    """Each pause is random, up to a bound that doubles, so that machines which fail together retry apart."""

    first_s: float
    longest_s: float
    attempts: int | None = None
    """None never gives up."""

    def pause_s(self, failures: int) -> float:
        """How long to wait after so many failures in a row. A loop with other work to do calls this, not `retry`."""
        state = RetryCallState(Retrying(), None, (), {})
        state.attempt_number = failures
        return wait_random_exponential(multiplier=self.first_s, max=self.longest_s)(state)


# After an outage the keeper may excuse a machine's silence for only 5 s, so both stay well under that.
CLUSTER = RetryPolicy(first_s=0.2, longest_s=2)
HEARTBEAT = RetryPolicy(first_s=0.2, longest_s=1)
# A new machine whose cluster is not there yet.
JOINING = RetryPolicy(first_s=1, longest_s=10)
# Docker, Consul and the CNI plugins.
LOCAL_DAEMON = RetryPolicy(first_s=0.5, longest_s=4)
# A whole fleet asks the same Vault, also for secrets that do not exist yet.
VAULT = RetryPolicy(first_s=0.5, longest_s=8)
# A Nomad that is being read, and holds an election or limits connections. Someone waits for the answer.
NOMAD = RetryPolicy(first_s=0.2, longest_s=2, attempts=4)
WRITE_CONFLICT = RetryPolicy(first_s=0.0005, longest_s=0.02, attempts=50)
# A background thread that raised, or a supervised process that ended.
CRASH = RetryPolicy(first_s=0.2, longest_s=30)
# The children of a supervisor that was killed take a few seconds to stop.
PREDECESSOR = RetryPolicy(first_s=0.5, longest_s=1, attempts=40)


def retry(
    attempt: Callable[[], T],
    policy: RetryPolicy,
    on: Errors,
    *,
    failed: Callable[[Exception], object] = lambda error: None,
    stopping: threading.Event | None = None,
) -> T:
    """Calls `attempt` until it raises none of `on`, and returns its result. `failed` is told before each pause.

    The last error is raised once the policy's attempts are used up, or `stopping` is set.
    """
    failures = 0
    while True:
        try:
            return attempt()
        except on as error:
            failures += 1
            if failures == policy.attempts or (stopping and stopping.is_set()):
                raise
            failed(error)
        (stopping or threading.Event()).wait(policy.pause_s(failures))
