"""What someone who waits for many jobs reads: the answers to their submissions, and the events that can end a job."""

from collections.abc import Sequence

from serai.events.catalogue import EventType
from serai.model.evaluation import Evaluation
from serai.model.record import job_key
from serai.model.submission import Verdict
from serai.store.admin import events
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import parse

EVENTS_AT_ONCE = 5000

_CAN_END_A_JOB = (
    EventType.JOB_ENDED,
    EventType.JOB_REJECTED,
    EventType.JOB_COLLECTED,
    EventType.EVALUATION_COMPLETE,
    EventType.EVALUATION_CANCELED,
)


def answers(store: Store, submission_ids: Sequence[str]) -> list[tuple[Verdict | None, str] | None]:
    """For each its refusal, if any, and its evaluation's job ID; or None while it waits. Both are soon collected."""
    verdict_texts, evaluation_texts = store.fields((keys.VERDICTS, submission_ids), (keys.EVALUATIONS, submission_ids))
    verdicts = parse(Verdict, keys.VERDICTS, verdict_texts)
    evaluations = parse(Evaluation, keys.EVALUATIONS, evaluation_texts)
    unanswered = [name for name in submission_ids if name not in verdict_texts]
    receipts = store.call("ZMSCORE", keys.RECEIPTS, *unanswered) if unanswered else ()
    waiting = {name for name, receipt in zip(unanswered, receipts, strict=True) if receipt is not None}
    refusals = {name: verdict for name, verdict in verdicts.items() if not verdict.accepted}
    job_ids = {name: evaluation.job_id for name, evaluation in evaluations.items()}
    return [None if name in waiting else (refusals.get(name), job_ids.get(name, "")) for name in submission_ids]


def after(store: Store, index: int) -> tuple[list[str] | None, int, bool]:
    """The jobs that may have ended after the index, where to go on from, and whether the log has more.

    The jobs are None if events were trimmed away, or Redis has lost writes.
    """
    current, reply = store.batch(
        [("GET", keys.INDEX), ("XREAD", "COUNT", EVENTS_AT_ONCE, "STREAMS", keys.EVENTS, f"{index}-0")]
    )
    current, entries = int(current or 0), reply[0][1] if reply else []
    if current < index or (entries and _index_of(entries[0]) > index + 1 and events.trimmed_past(store, index)):
        return None, current, False
    # Most events are of other types, and parsing is what costs.
    texts = (fields[1] for _, fields in entries if any(kind in fields[1] for kind in _CAN_END_A_JOB))
    jobs = dict.fromkeys(job_key(event.namespace, event.job_id) for event in map(events.parse_event, texts))
    return list(jobs), _index_of(entries[-1]) if entries else index, len(entries) == EVENTS_AT_ONCE


def _index_of(entry: Sequence[str]) -> int:
    return int(entry[0].partition("-")[0])
