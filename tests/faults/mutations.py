"""Shows that the harness can fail: breaks a copy of the code in one way at a time, and expects the right violation."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import ROOT

STORE, RUNNER = "shared/serai/store", "workers/serai_workers/runner"


class Mutation(NamedTuple):
    file: str
    sound: str
    broken: str
    violation: str
    run: str = "records"


MUTATIONS = {
    "a retry is not recognised": Mutation(
        f"{STORE}/jobs/submissions.py",
        "transaction.expect_member(keys.RECEIPTS, submission.id, False)",
        "pass",
        "twice",
    ),
    "no replica is waited for": Mutation(f"{STORE}/redis/transaction.py", "durable=True", "durable=False", "is lost"),
    "a commit does not check capacity": Mutation(
        f"{STORE}/lua/commit.lua", "used[i] > entry.limit[i]", "false", "over-booked"
    ),
    "a commit does not check that the node is unchanged": Mutation(
        f"{STORE}/lua/commit.lua", "return nil, 'revision'", "", "no longer suits"
    ),
    "a job forgets its allocations": Mutation(
        f"{STORE}/jobs/plans.py",
        "keys.job_allocations(job.key), placed)",
        "keys.job_allocations(job.key), placed[1:])",
        "job",
    ),
    "freed capacity wakes nothing": Mutation(
        f"{STORE}/lua/commit.lua", "log_and_notify_placement(node, CAPACITY, entry.event)", "", "would fit"
    ),
    "a dead worker's lease is never taken back": Mutation(
        f"{STORE}/lua/claim.lua", "leased, '-inf', now)", "leased, '-inf', 0)", "held for over"
    ),
    "a lease lasts 30 s": Mutation(f"{STORE}/queues/inbox.py", "LEASE_MS = 4000", "LEASE_MS = 30000", "held for over"),
    "a lease is not checked": Mutation(
        f"{STORE}/lua/commit.lua",
        "return (redis.call('HGET', hash, field) or '') == wanted",
        "return string.find(hash, ':tokens') or (redis.call('HGET', hash, field) or '') == wanted",
        "its commit was applied",
    ),
    "an outage excuses no silence": Mutation(
        "workers/serai_workers/keeper/heartbeats.py", " or now_ms < grace_ends_ms:", ":", "marked down"
    ),
    "an empty store is obeyed": Mutation(
        f"{RUNNER}/state/membership.py", "return FOREIGN", 'return ""', "nothing gave a reason to stop", "machines"
    ),
    "a restore is not noticed": Mutation(
        f"{RUNNER}/node_allocations.py",
        "if self._session == self._api.session:\n                return stored",
        "if True:\n                return stored",
        "(a)",
        "machines",
    ),
    "a lost allocation is not stopped": Mutation(
        f"{RUNNER}/node_allocations.py",
        '_stop(runner, "The node was out of touch, so the allocation was moved")',
        "pass",
        "(b)",
        "machines",
    ),
    "a failed batch task counts as done": Mutation(
        f"{RUNNER}/task/runner.py", "done = ending.code == 0 and", "done =", "(c)", "machines"
    ),
    "a copy counts before it has run": Mutation(
        "shared/serai/scheduling/reconcile/plan_builder.py",
        "return None if self.has_runner(allocation) else True",
        "return True",
        "(d)",
        "machines",
    ),
    "a copy of a machine is let in": Mutation(
        f"{STORE}/nodes/holders.py",
        "if holder not in (None, self.token) and due:",
        "if False:",
        "not refused",
        "machines",
    ),
}


def violations_with(mutation, faults, seed):
    with tempfile.TemporaryDirectory(prefix="serai-mutant-") as name:
        copy = Path(name)
        for part in ("shared", "workers", "tests", "docs"):
            shutil.copytree(ROOT / part, copy / part)
        (copy / ".git").symlink_to(ROOT / ".git")
        file = copy / mutation.file
        file.write_text(file.read_text().replace(mutation.sound, mutation.broken))
        env = os.environ | {"PYTHONPATH": f"{copy}/shared:{copy}/workers", "TMPDIR": name}
        argv = [sys.executable, "-m", "tests.faults", mutation.run, f"--faults={faults}", f"--seed={seed}"]
        output = subprocess.run(argv, cwd=copy, env=env, stdout=subprocess.PIPE, text=True).stdout
    return [line for line in output.splitlines() if line.startswith("VIOLATION")]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.mutations", description=__doc__)
    parser.add_argument("words", nargs="*", help="only the mutations whose name holds one of these")
    parser.add_argument("--faults", type=int, default=160)
    parser.add_argument("--seed", type=int, default=1)
    options, missed = parser.parse_args(), False
    for name, mutation in MUTATIONS.items():
        if any(word in name for word in options.words or [""]):
            found = violations_with(mutation, options.faults, options.seed)
            expected = [line for line in found if mutation.violation in line]
            missed |= not expected
            print(f"{'caught' if expected else 'MISSED'}: {name}", *(expected or found)[:1], sep="\n    ", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
