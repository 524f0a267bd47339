"""The HCL2 language, as Nomad reads it."""

from serai.jobspec.hcl.load import load, load_terraform, load_values
from serai.jobspec.hcl.tree import Attribute, Block, Body, Value
from serai.jobspec.hcl.values import as_string

__all__ = ["Attribute", "Block", "Body", "Value", "as_string", "load", "load_terraform", "load_values"]
