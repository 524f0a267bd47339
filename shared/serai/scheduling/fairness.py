"""Who takes turns with whom, among work of equal priority."""

from serai.model.stored_job import StoredJob


def owner_of(stored: StoredJob) -> str:
    """Jobs with one owner share one turn, so that ten thousand of them hold up another owner's no longer than one.

    A cluster without ACLs knows no users, so each large call, and each job that launches others, is an owner too.
    """
    return f"{stored.job.namespace} {stored.bulk_id or stored.parent_id} {stored.submitted_by}"


def lane_of(stored: StoredJob) -> str:
    """The lane of placement's inbox for the job's first evaluation. Empty unless a large call queued it."""
    return stored.bulk_id
