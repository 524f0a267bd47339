"""Batch jobs on one roomy node, whose work a test ends by hand."""

from tests.support.samples import job, node

ON_REQUEST = 'parameterized { meta_optional = ["n"] }'


def meta(**values):
    return "meta = {\n" + "".join(f'"serai.{key}" = "{value}"\n' for key, value in values.items()) + "}\n"


def batch(name, top="", *, count=1, kind="batch", memory_mb=16, **values):
    once = "reschedule {\n attempts = 0\n unlimited = false\n}"
    return job(name, count, memory_mb, once, kind, top=(meta(**values) if values else "") + top)


class Batches:
    def __init__(self, pipeline, memory_mb=100_000):
        self.pipeline, self.client, self.store = pipeline, pipeline.client, pipeline.store
        self.client.report_nodes([node(memory_mb=memory_mb)])

    def submit(self, *texts):
        """Queues all before any worker runs. Returns the last one's evaluation."""
        handles = [self.client.submit(text) for text in texts]
        return self.answer(handles[-1])

    def answer(self, handle):
        self.pipeline.settle()
        return handle.wait(timeout=0)

    def dispatch(self, name, count, **options):
        return [run.job_id for run in self.client.dispatch_many(name, [{}] * count, **options)]

    def retry(self, name):
        return self.answer(self.client._submit_action("retry", name))

    def end(self, name, status="complete"):
        live = self.pipeline.live(name)
        assert live
        for allocation in live:
            self.client.report_allocation(allocation.id, status)
        self.pipeline.settle()

    def running(self):
        self.pipeline.settle()
        return {each.job_id for each in self.client.allocations() if each.live}

    def outcome(self, name):
        state = self.client.job(name).state
        return state.outcome, state.outcome_reason

    def faults(self):
        return [str(fault) for fault in self.client._cluster.fsck()]
