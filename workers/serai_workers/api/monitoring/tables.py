"""Many series that share their labels, in Prometheus's text format.

prometheus_client builds an object for each sample and escapes its labels anew, which is too slow for a million.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from prometheus_client import Metric

Row = TypeVar("Row")
ROWS_A_PIECE = 5000


class Column(NamedTuple, Generic[Row]):
    name: str
    """One that ends in `_total` is a counter, and any other a gauge."""
    description: str
    value: Callable[[Row], float | None]
    """None leaves the series out."""

    @property
    def kind(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"


@dataclass(frozen=True)
class Table(Generic[Row]):
    columns: Sequence[Column[Row]]
    label_names: Sequence[str]
    labels: Sequence[Sequence[str]]
    """Those of each row."""
    rows: Sequence[Row]

    def text(self) -> Iterator[bytes]:
        pattern = ",".join(f'{name}="%s"' for name in self.label_names)
        labels = [pattern % tuple(map(_escaped, each)) for each in self.labels]
        for column in self.columns:
            name = column.name
            yield f"# HELP {name} {column.description}\n# TYPE {name} {column.kind}\n".encode()
            for start in range(0, len(labels), ROWS_A_PIECE):
                part = slice(start, start + ROWS_A_PIECE)
                pairs = zip(labels[part], map(column.value, self.rows[part]), strict=True)
                lines = [f"{name}{{{own}}} {value}\n" for own, value in pairs if value is not None]
                yield "".join(lines).encode(errors="replace")

    def families(self) -> Iterator[Metric]:
        labels = [dict(zip(self.label_names, each, strict=True)) for each in self.labels]
        for column in self.columns:
            family = Metric(column.name.removesuffix("_total"), column.description, column.kind)
            for own, value in zip(labels, map(column.value, self.rows), strict=True):
                if value is not None:
                    family.add_sample(column.name, own, value)
            yield family


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
