"""The claims of sticky volumes. Placement writes each with its allocation, and it lasts as long as its job."""

from collections.abc import Iterable, Sequence

from serai.events.catalogue import EventType
from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.model.volume import VolumeClaim, claims_made_by
from serai.store.jobs.allocations import invalidate_plans
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import parse_one
from serai.store.redis.transaction import Transaction


def load(store: Store, claim_ids: Iterable[str] | None = None) -> list[VolumeClaim]:
    found = store.records(VolumeClaim, keys.VOLUME_CLAIMS, claim_ids).values()
    return sorted(found, key=lambda each: (each.namespace, each.job_id, each.group, each.index, each.volume_name))


def ids_of_job(store: Store, job: str) -> list[str]:
    return list(store.call("SMEMBERS", keys.job_volume_claims(job)))


def for_planning(store: Store, claim_ids: Sequence[str]) -> list[VolumeClaim]:
    """As `load`, but raises UnreadableError, since a plan that missed a claim would leave its data behind."""
    texts = store.fields((keys.VOLUME_CLAIMS, claim_ids))[0]
    return [parse_one(VolumeClaim, keys.VOLUME_CLAIMS, name, text) for name, text in texts.items()]


def record(transaction: Transaction, allocation: Allocation) -> None:
    """Stores the claims of a new allocation."""
    made = {claim.id: claim for claim in claims_made_by(allocation)}
    transaction.put(keys.VOLUME_CLAIMS, made)
    transaction.call_in_chunks("SADD", keys.job_volume_claims(allocation.job_key), made)


def forget(transaction: Transaction, job: str, claim_ids: Sequence[str]) -> None:
    transaction.call_in_chunks("HDEL", keys.VOLUME_CLAIMS, claim_ids)
    transaction.call_in_chunks("SREM", keys.job_volume_claims(job), claim_ids)


def delete(transaction: Transaction, claim: VolumeClaim) -> None:
    """Deletes the claim, and has its job planned without it."""
    transaction.expect_revision(keys.VOLUME_CLAIMS, claim.id, claim.revision)
    forget(transaction, claim.job_key, [claim.id])
    invalidate_plans(transaction, claim.job_key)
    data = {"claim": claim.id, "name": claim.volume_name}
    transaction.log(
        Event(type=EventType.VOLUME_CLAIM_DELETED, namespace=claim.namespace, job_id=claim.job_id, data=data)
    )
