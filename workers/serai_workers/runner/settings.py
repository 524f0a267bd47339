"""The runner's settings."""

from pathlib import Path

from pydantic import Field, field_validator

from serai.model.task_output import DEFAULT_TAIL_BYTES, MAX_TAIL_BYTES
from serai_workers.runner.drivers.sandboxed.settings import SandboxSettings
from serai_workers.runner.inputs.vault.settings import VaultTaskSettings
from serai_workers.runner.mesh.settings import MeshSettings


class RunnerSettings(SandboxSettings, VaultTaskSettings, MeshSettings):
    pass_env: str = Field(
        "", description="More of the runner's variables for tasks that are no containers: HTTP_PROXY,JAVA_*."
    )
    docker_privileged: bool = Field(
        False, description="Let containers be privileged, and take devices, capabilities and the host's namespaces."
    )
    docker_extra_caps: str = Field("", description="More capabilities that a container's cap_add may name: net_raw.")
    docker_volumes: bool = Field(False, description="Let containers mount any path of the host, and named volumes.")
    docker_network_image: str = Field(
        "busybox:1.36", description="An image with nsenter, through which Docker enters a group's network."
    )
    max_artifact_mb: int = Field(10_240, ge=1, description="The largest artifact, packed or unpacked.")
    artifact_credentials: str = Field(
        "", description="Which of git, s3 and gcs may use this machine's own credentials for any job's artifacts."
    )
    max_migrate_mb: int = Field(10_240, ge=1, description="The largest ephemeral disk that is fetched from a node.")
    host_volumes_dir: Path | None = Field(
        None, description="Where `serai volume create` makes folders. Default: host_volumes in the data folder."
    )
    keep_allocations: int = Field(200, ge=0, description="How many finished allocations keep their folders and logs.")
    keep_allocations_hours: float = Field(72, ge=0, description="For how long they keep them.")
    result_output_bytes: int = Field(
        DEFAULT_TAIL_BYTES,
        ge=0,
        le=MAX_TAIL_BYTES,
        description="How much of the end of a batch task's stdout, and of its stderr, is stored with its result.",
    )
    usage_interval_s: float = Field(
        10, ge=0, le=3600, description="Seconds between reports of CPU and memory use. With 0, none is sent."
    )
    stop_tasks_on_exit: bool = Field(
        False, description="End every task when the runner is stopped. The next runner starts them again."
    )

    @field_validator("artifact_credentials")
    @classmethod
    def _check_artifact_credentials(cls, text: str) -> str:
        names = text.lower().replace(",", " ").split()
        if not set(names) <= {"git", "s3", "gcs"}:
            raise ValueError("list any of git, s3 and gcs, with commas between")
        return ",".join(names)
