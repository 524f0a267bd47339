"""Chains for tasks that crash, cannot start, run out of memory, fail their checks or were restarted."""

from collections.abc import Iterator, Sequence

from serai.explain.trouble import changes, steps, versions
from serai.explain.trouble.causes import Causes, causes
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.symptoms import SETTLED_S, STREAK_GAP_S, Symptom, symptoms_of
from serai.explain.trouble.wording import in_sentence, lapse, named, on_nodes
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Link, Output, Severity, Step, Trouble
from serai.model.figures import duration, size
from serai.model.wording import counted
from serai.scheduling.reconcile import rescheduling

_EXIT_CODES = {
    0: "A task of a service is meant to keep running, so even code 0 counts as a failure",
    126: "A shell exits with 126 when a command is not executable",
    127: "A shell exits with 127 when a command is not found",
    132: "Code 132 stands for SIGILL: the program may be built for another CPU",
    139: "Code 139 stands for SIGSEGV, a crash in native code",
}


class JobSymptoms:
    """The symptoms of all of a job's allocations."""

    def __init__(self, facts: JobFacts) -> None:
        self.facts = facts
        self.all = [_as_of_job(facts, each) for one in facts.allocations for each in symptoms_of(one, facts.now)]
        self.failing = {each.allocation.id for each in self.all if each.kind != "restarted"}
        self._unwell = {each.allocation.id for each in self.all if each.ongoing or each.kind == "unhealthy"}

    def alike(self) -> list[list[Symptom]]:
        """Those that look like one trouble together, each list with its clearest case first; the latest first."""
        found: dict[object, list[Symptom]] = {}
        for each in sorted(self.all, key=lambda each: (not each.ongoing, -each.latest)):
            allocation, reason = each.allocation, each.cause if each.kind == "restarted" else each.exit_code
            key = allocation.group, allocation.job_version, each.task, each.kind, reason
            same = found.setdefault(key, [])
            # What ended long before the rest began is another trouble, which is over.
            if not same or each.ongoing or each.latest > min(other.since for other in same[-20:]) - STREAK_GAP_S:
                same.append(each)
        return list(found.values())

    def healthy_beside(self, symptoms: Sequence[Symptom]) -> list[Allocation]:
        """The copies of the same group and version that are well."""
        one, own = symptoms[0].allocation, {each.allocation.id for each in symptoms}
        return [
            each
            for each in self.facts.allocations
            if (each.group, each.job_version) == (one.group, one.job_version)
            and each.id not in self._unwell
            and each.id not in own
            and _is_well(each, self.facts.now)
        ]


def _is_well(allocation: Allocation, now: float) -> bool:
    if allocation.job_type in ("batch", "sysbatch"):
        return allocation.client_status == "complete" and not allocation.state.interrupted
    has_lasted = allocation.healthy or now - allocation.created_at > SETTLED_S
    return allocation.live and allocation.client_status == "running" and bool(has_lasted)


def _as_of_job(facts: JobFacts, symptom: Symptom) -> Symptom:
    """A failure is over once the job has been stopped, has completed, or has gone on to another version."""
    job, allocation = facts.entry.job, symptom.allocation
    outdated = not allocation.live and allocation.job_version != job.version
    over = job.stop or facts.entry.state.outcome == "complete" or outdated or allocation.lost
    return symptom._replace(ongoing=False) if over else symptom


def task_chain(job: JobSymptoms, symptoms: Sequence[Symptom]) -> Chain:
    """The chain of like symptoms, told by the first of them."""
    facts, one = job.facts, symptoms[0]
    allocation, allocations = one.allocation, list({each.allocation.id: each.allocation for each in symptoms}.values())
    failures, ongoing = sum(each.failures for each in symptoms), _is_ongoing(facts, symptoms)
    kind, healthy = _kind(facts, symptoms, ongoing), job.healthy_beside(symptoms)
    if facts.brief:
        found = Causes()
    elif one.kind == "restarted" and one.trigger:
        found = Causes((changes.trigger_change(facts.records, allocation, one.trigger, changes.RECORDED),))
    else:
        found = causes(facts, symptoms, healthy, job.failing)
    has_output = one.task in allocation.state.tasks and one.kind not in ("cannot-start", "restarted")
    copies = f"{'at least ' * facts.sampled}{counted(len(allocations), 'allocation')} " * (len(allocations) > 1)
    where = f"{'in ' * bool(copies)}{copies}{on_nodes(allocations)}"
    state = f"{_state(kind, one, ongoing)} {where}"
    if kind == "crash-loop" and all(_why_given_up(facts, each) for each in allocations):
        state = f"kept crashing {where}, and is not tried again"
    return Chain(
        kind=kind,
        severity=_severity(facts, one, ongoing),
        summary=f"{_subject(facts, one)} {state}",
        cause=in_sentence(one.cause),
        since=min(each.since for each in symptoms),
        namespace=allocation.namespace,
        job_id=allocation.job_id,
        job_version=allocation.job_version,
        group=allocation.group,
        task=one.task,
        allocation_id=allocation.id,
        allocations=len(allocations),
        node=allocation.node,
        node_id=allocation.node_id,
        exit_code=one.exit_code,
        links=() if facts.brief else (*_links(facts, one, failures), *_scope(job, one, healthy)),
        output=Output() if has_output else None,
        differences=found.differences,
        changes=found.changes,
        next=(*found.steps * ongoing, *_steps(facts, one, has_output, ongoing)),
    )


def _subject(facts: JobFacts, one: Symptom) -> str:
    """The task, with its group where another group has a task of that name."""
    group, stored = one.allocation.group, facts.version(one.allocation.job_version)
    if not one.task:
        return f'Group "{group}"'
    is_ambiguous = stored is not None and sum(bool(each.task(one.task)) for each in stored.job.groups) > 1
    return f'Task "{one.task}"' + f' of group "{group}"' * is_ambiguous


def _is_ongoing(facts: JobFacts, symptoms: Sequence[Symptom]) -> bool:
    if any(each.ongoing for each in symptoms):
        return True
    # Copies that fail in turn are each replaced, so that for a moment none is failing.
    one, job = symptoms[0], facts.entry.job
    in_turn = one.allocation.failure_streak > 0 and bool(one.allocation.next_id) and one.kind != "restarted"
    is_current = one.allocation.job_version == job.version and not job.stop and facts.entry.state.status != "dead"
    return in_turn and is_current and facts.now - one.latest < SETTLED_S


def _kind(facts: JobFacts, symptoms: Sequence[Symptom], ongoing: bool) -> Trouble:
    one = symptoms[0]
    if one.kind != "failed":
        return one.kind
    repeats = one.failures > 1 or one.allocation.failure_streak > 0
    if ongoing and repeats and not (facts.is_batch and one.allocation.state.finished):
        return "crash-loop"
    return "failed" if ongoing or one.allocation.state.status == "failed" else "restarted"


def _severity(facts: JobFacts, one: Symptom, ongoing: bool) -> Severity:
    if not ongoing:
        is_fresh = one.allocation.live and facts.now - one.latest < STREAK_GAP_S
        return "warning" if one.kind == "out-of-memory" and is_fresh else "notice"
    return "warning" if facts.is_batch or (one.check and one.check.status == "warning") else "critical"


def _state(kind: Trouble, one: Symptom, ongoing: bool) -> str:
    if kind == "out-of-memory":
        return f"was {'probably ' * ('as one does' in one.cause)}killed for memory"
    if kind == "restarted":
        return "was restarted" if one.kind == "restarted" else "was restarted after a failure"
    now, then = {
        "crash-loop": ("is in a crash loop", ""),
        "cannot-start": ("cannot start", "could not start"),
        "unhealthy": ("fails its health check", "was unhealthy"),
    }.get(kind, ("has failed", "failed"))
    return now if ongoing else then


def _links(facts: JobFacts, one: Symptom, failures: int) -> Iterator[Link]:
    allocation, state = one.allocation, one.allocation.state.tasks.get(one.task)
    ran = "" if one.ran_s is None else f", {lapse(one.ran_s)} after it started"
    where = f"Allocation {named(allocation)}, version {allocation.job_version}"
    yield Link(text=f"{where}: {in_sentence(one.cause)}{ran}", time=one.since if one.check else one.latest)
    if one.kind == "restarted":
        return
    if one.kind == "failed" and one.exit_code in _EXIT_CODES and not (facts.is_batch and one.exit_code == 0):
        yield Link(text=_EXIT_CODES[one.exit_code or 0])
    if one.kind == "out-of-memory" and state and state.peak_memory_bytes:
        yield Link(text=f"Its peak was {size(state.peak_memory_bytes)}; the task's resources block sets its limit")
    if failures > 1 and not one.check and one.kind != "unhealthy":
        yield Link(
            text=f"It has failed {failures:,} times"
            + (f", {one.failures:,} of them here" if 1 < one.failures < failures else "")
        )
    elif state and state.restarts > one.failures and not one.check:
        yield Link(text=f"It has been restarted {state.restarts:,} times in this allocation")
    if one.ongoing and _holds_up_its_group(facts, one):
        yield Link(text="It is a prestart task, so the group's main tasks do not start")
    if one.check and state and state.state == "running":
        yield Link(text="The task itself is running")
    events = state.events if state else ()
    verdicts = (each for each in events if each.time >= one.latest and each.type in ("Restarting", "Not Restarting"))
    if verdict := next(verdicts, None):
        lead = "It is not restarted here: " if verdict.type == "Not Restarting" else ""
        yield Link(text=lead + in_sentence(verdict.message) if lead else verdict.message, time=verdict.time)
    if allocation.state.status == "failed" and (fate := _fate(facts, one)):
        yield Link(text=fate)


def _holds_up_its_group(facts: JobFacts, one: Symptom) -> bool:
    task = facts.task(one.allocation, one.task)
    return bool(task and task.lifecycle and task.lifecycle.hook == "prestart" and not task.lifecycle.sidecar)


def _fate(facts: JobFacts, one: Symptom) -> str:
    """What becomes of a failed allocation."""
    allocation = one.allocation
    if allocation.next_id:
        successor = next((each for each in facts.allocations if each.id == allocation.next_id), None)
        now_is = f"{named(successor)}, which is {successor.client_status}" if successor else allocation.next_id[:8]
        return f"The allocation was replaced by {now_is}"
    if not one.ongoing:
        return ""
    if reason := _why_given_up(facts, allocation):
        return f"The allocation is not replaced: {reason}"
    if (due_at := _replacement_due_at(facts, allocation)) is None:
        return ""
    return (
        f"The allocation is to be replaced in {duration(due_at - facts.now)}"
        if due_at > facts.now
        else "Its replacement is due"
    )


def _why_given_up(facts: JobFacts, allocation: Allocation) -> str:
    """Why nothing takes the place of an allocation that has failed. Empty if something has, or will."""
    if allocation.state.status != "failed" or allocation.next_id or not facts.version(allocation.job_version):
        return ""
    if any(each.id == allocation.deployment_id and each.status == "failed" for each in facts.deployments):
        return "its deployment has failed"
    return "its reschedule block allows no more attempts" if _replacement_due_at(facts, allocation) is None else ""


def _replacement_due_at(facts: JobFacts, allocation: Allocation) -> float | None:
    stored = facts.version(allocation.job_version)
    return rescheduling.due_at(allocation, rescheduling.policy_of(stored.job, allocation.group)) if stored else None


def _scope(job: JobSymptoms, one: Symptom, healthy: Sequence[Allocation]) -> Iterator[Link]:
    """Whether other copies do better, or any ever did."""
    is_first = one.allocation.job_version == 0 and one.ongoing and not job.facts.is_batch
    if is_first and not (healthy or versions.working_versions(job.facts, one.allocation.group, job.failing)):
        yield Link(text="This is the job's first version, and no copy of it has been healthy yet")
    if healthy and one.kind != "restarted":
        verb = "completed" if one.allocation.job_type in ("batch", "sysbatch") else "well"
        copies = "1 other copy" if len(healthy) == 1 else f"{len(healthy):,} other copies"
        be = {"well": ("is", "are"), "completed": ("has", "have")}[verb][len(healthy) > 1]
        yield Link(text=f"{copies} of this version {be} {verb}, {on_nodes(healthy)}")


def _steps(facts: JobFacts, one: Symptom, has_output: bool, ongoing: bool) -> Iterator[Step]:
    if one.kind == "out-of-memory":
        yield steps.on_job(
            facts, "Compare its use with its limit, then raise resources.memory in the job file", "job status"
        )
    yield (
        steps.logs(one.allocation.id, one.allocation.namespace, one.task)
        if has_output
        else steps.status(one.allocation)
    )
    if ongoing and one.allocation.state.finished and facts.is_batch:
        yield steps.on_job(facts, "Run what failed again, once the cause is mended", "job retry")
