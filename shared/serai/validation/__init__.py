"""Admission: defaults, injected tasks, implicit constraints, every rule, and warnings."""

from serai.validation.admission import admit
from serai.validation.advice import warnings

__all__ = ["admit", "warnings"]
