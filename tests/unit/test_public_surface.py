"""What users' programs can rely on. `public_surface.txt` may gain lines, and must never lose or change one.

To add what is new: python -m tests.unit.test_public_surface
"""

import dataclasses
import inspect
import typing
from pathlib import Path

import click
from pydantic import BaseModel

import serai
from serai_workers.cli.commands import serai as root

PINNED = Path(__file__).with_name("public_surface.txt")


def parameters(name, function):
    yield name
    signature = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(each for each in signature if each.name != "self"):
        where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"#{place}"
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        yield f"{name}({parameter.name}) {where} {default}"


def python_names():
    for name in serai.__all__:
        thing = getattr(serai, name)
        yield from parameters(f"serai.{name}", thing) if inspect.isfunction(thing) else [f"serai.{name}"]
    for name, method in inspect.getmembers(serai.Client, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            yield from parameters(f"serai.Client.{name}", method)


def result_fields():
    """The fields of the records that the most used calls return, and of all that they hold."""
    from serai.cluster.results import JobStatus
    from serai.model.deployment import Deployment
    from serai.model.evaluation import Evaluation
    from serai.model.explanation import Explanation, Remedies
    from serai.model.outcome import Outcome

    waiting, seen = [serai.Node, Evaluation, Deployment, JobStatus, Explanation, Remedies, Outcome], set()
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if not isinstance(kind, type) or kind in seen or kind.__module__.startswith("serai.model.job"):
            continue
        seen.add(kind)
        if issubclass(kind, BaseModel):
            fields = {name: field.annotation for name, field in kind.model_fields.items()}
        else:
            fields = typing.get_type_hints(kind) if dataclasses.is_dataclass(kind) else {}
        waiting += fields.values()
        if fields:
            yield f"{kind.__name__}: {' '.join(fields)}"


def commands(command=root, words="serai"):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{words} {name}")
    else:
        flags = [each.opts[0] for each in command.params if isinstance(each, click.Option)]
        yield f"{words}: {' '.join(sorted(flags))}".strip()


def routes():
    from serai_workers.api.app import ROUTERS

    for router in ROUTERS:
        for route in router.routes:
            if getattr(route, "include_in_schema", False):
                yield f"{route.path}: {' '.join(sorted(route.methods))}"


def surface():
    return [*python_names(), *sorted(result_fields()), *commands(), *routes()]


def promises(lines):
    """A line `subject: a b c` makes one promise for each word."""
    found = set()
    for line in lines:
        subject, colon, words = line.partition(":")
        found |= {subject, *(f"{subject} {word}" for word in words.split())} if colon else {line}
    return found


def test_nothing_public_was_removed_or_changed():
    assert sorted(promises(PINNED.read_text().splitlines()) - promises(surface())) == []


def test_nothing_became_public_by_accident():
    assert sorted(promises(surface()) - promises(PINNED.read_text().splitlines())) == []


if __name__ == "__main__":
    if broken := promises(PINNED.read_text().splitlines()) - promises(surface()):
        raise SystemExit(f"These are promised and gone: {sorted(broken)}")
    PINNED.write_text("\n".join(surface()) + "\n")
