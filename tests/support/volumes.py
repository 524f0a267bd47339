"""A cluster on fakeredis whose nodes make their volumes' folders in this process."""

from types import SimpleNamespace

from serai.client import operations_of
from serai.model.problem import SeraiError
from serai.model.volume import VolumeAccess, VolumeSpec
from serai.store.nodes import runner_requests
from serai_workers.runner.requests import reply_to
from serai_workers.runner.settings import RunnerSettings
from tests.support.small_cluster import job, node
from tests.support.staffed import Staffed


class WithVolumes(Staffed):
    """It has the nodes a, b and c."""

    def __init__(self, pipeline, monkeypatch, folder):
        super().__init__(pipeline, monkeypatch)
        self.store, self.operations = pipeline.store, operations_of(pipeline.client)

        def ask(store, node_id, name, request):
            return reply_to(request, SimpleNamespace(settings=RunnerSettings(data_dir=folder / name)))

        monkeypatch.setattr(runner_requests, "ask", ask)
        self.join(*map(node, "abc"))

    def create(self, on="", *modes, name="db", namespace="default", **fields):
        """`modes` are access modes without their `single-node-`."""
        capabilities = [VolumeAccess(access_mode=f"single-node-{mode}") for mode in modes]
        spec = VolumeSpec(name=name, namespace=namespace, plugin_id="mkdir", node_id=on, capabilities=capabilities)
        volume = self.operations.create_volume(spec.changed(**fields))
        self.settle()
        return volume

    def serai(self, *words, stdin=None):
        """What the command prints, or its refusal."""
        try:
            return super().serai(*words, stdin=stdin)
        except SeraiError as error:
            return str(error)

    def homes(self, job_id):
        """Each live copy's node, by its index."""
        return {each.index: each.node for each in self.live(job_id)}


def user(name, mode="", *options, **details):
    """A job that uses the volume db."""
    lines = "\n".join([*options, f'access_mode = "single-node-{mode}"' if mode else ""])
    return job(name, group=f'volume "v" {{\n type = "host"\n source = "db"\n {lines}\n}}', **details)
