"""Downloading a task's artifacts: over HTTP, from git, and from S3 and Google Cloud Storage."""

from serai_workers.runner.task.artifacts.fetching import fetch
from serai_workers.runner.task.artifacts.limits import ArtifactError

__all__ = ["ArtifactError", "fetch"]
