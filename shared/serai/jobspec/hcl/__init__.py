"""The HCL2 language, as Nomad reads it."""

from serai.jobspec.hcl.tree import Attribute, Block, Body, Value

__all__ = ["Attribute", "Block", "Body", "Value"]
