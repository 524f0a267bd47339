"""What a task has been given, as kept in its private folder for the next runner."""

from pathlib import Path

from pydantic import Field

from serai.model.record import Value
from serai_workers.runner.state import local_state

_FILE = "inputs.json"


class WrittenTemplate(Value):
    inputs: str = ""
    """A digest of all that the template read."""
    text: str = ""
    """A digest of its result."""
    variables: dict[str, str] = Field(default_factory=dict, repr=False)
    """What it sets, if it has `env`."""
    secret: bool = False
    """It read a variable or a Vault secret."""
    owed: bool = False
    """The running task has not yet been told of this result."""


class InputsRecord(Value):
    templates: dict[int, WrittenTemplate] = Field(default_factory=dict)
    """By their place in the task."""
    secrets: dict[str, str] = Field(default_factory=dict, repr=False)
    """What `${secret.*}` reads."""
    had_tokens: bool = False

    @property
    def variables(self) -> dict[str, str]:
        """What the templates set. A later one wins."""
        return {name: value for _, each in sorted(self.templates.items()) for name, value in each.variables.items()}

    def secret_values(self) -> set[str]:
        tables = [self.secrets, *(each.variables for each in self.templates.values() if each.secret)]
        return {value for table in tables for value in table.values()}


def load_inputs(private_dir: Path) -> InputsRecord:
    return local_state.load(private_dir / _FILE, InputsRecord) or InputsRecord()


def save_inputs(private_dir: Path, record: InputsRecord) -> None:
    local_state.try_to_save(private_dir / _FILE, record)
