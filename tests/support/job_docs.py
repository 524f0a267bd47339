"""The parts of the docs that are made from the job model. `python -m tests.support.job_docs` rewrites them."""

import json
import re
from pathlib import Path

from serai.jobspec import limits as reading
from serai.jobspec.from_hcl import forms, names_in
from serai.model.drivers import DRIVER_CONFIGS
from serai.model.job import Block, Job
from serai.model.job.durations import format_duration
from serai.model.job.schema import fields_of
from serai.validation import limits, unsupported
from serai.validation.violations import MAX_PROBLEMS

DOCS = Path(__file__).resolve().parents[2] / "docs/reference"
TYPES = {"strings": "list(string)", "numbers": "list(number)", "multimap": "map of lists", "free": "any settings"}


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def code(names):
    return " ".join(f"`{name}`" for name in names if name)


def blocks():
    """Every block, outermost first, with the name that first leads to it."""
    found = [(Job, "job")]
    titles = {"job"}
    for model, title in found:
        for spec in names_in(model).values():
            if spec.block is not Block and spec.block not in dict(found):
                name = f"{title.split()[-1]} {spec.hcl}" if spec.hcl in titles else spec.hcl
                titles.add(name)
                found.append((spec.block, name))
    return dict(found)


def field_row(model, spec, titles):
    if spec.block is not Block:
        title = titles[spec.block]
        kind = f"[{spec.kind}](#{title.replace(' ', '-')})"
    else:
        kind = TYPES.get(spec.kind, spec.kind) + (", as a block" if spec.hcl and not forms(model, spec)[0] else "")
    default = spec.default and (format_duration(spec.default) if spec.kind == "duration" else json.dumps(spec.default))
    name = " or ".join(filter(None, ("the label" * spec.label, code([spec.hcl]))))
    return [name, code([spec.api]), kind, code([default]), spec.doc]


def field_reference():
    titles, sections = blocks(), []
    for model, title in titles.items():
        specs = [*fields_of(model), *(spec for spec in names_in(model).values() if spec not in fields_of(model))]
        rows = [field_row(model, spec, titles) for spec in specs]
        body = table(["HCL", "JSON", "Type", "Default", "Meaning"], rows) if rows else ""
        sections.append(f"## {title}\n\n{model.__doc__}\n\n{body}".rstrip())
    return "\n\n".join(sections)


def gaps():
    every = (*unsupported.UNSUPPORTED_IN_JOB, *unsupported.UNSUPPORTED_IN_GROUP, *unsupported.UNSUPPORTED_IN_TASK)
    rows = dict.fromkeys((gap.feature, gap.outcome) for gap in every)
    return table(["Not carried out", "What happens"], [[text[0].upper() + text[1:] for text in row] for row in rows])


def driver_options():
    rows = [[code([name]), code(config.options())] for name, config in DRIVER_CONFIGS.items()]
    return table(["Driver", "Options"], rows)


def size_limits():
    rows = {
        "A job file, in MiB": reading.MAX_FILE_BYTES // 2**20,
        "What it expands to, in MiB": reading.MAX_WIRE_BYTES // 2**20,
        "Blocks and maps": reading.MAX_BLOCKS,
        "Values": reading.MAX_VALUES,
        "Groups": limits.MAX_GROUPS,
        "The sum of their counts": limits.MAX_TOTAL_COUNT,
        "Tasks in a group, with its proxies": limits.MAX_TASKS_IN_GROUP,
        "Services in a group": limits.MAX_SERVICES_IN_GROUP,
        "Checks in a group": limits.MAX_CHECKS_IN_GROUP,
        "Ports in a group": limits.MAX_PORTS_IN_GROUP,
        "`device` blocks in a group": limits.MAX_DEVICE_BLOCKS_IN_GROUP,
        "Characters in a name": limits.MAX_NAME_LENGTH,
        "Cron expressions": limits.MAX_CRONS,
        "Characters in each": limits.MAX_CRON_LENGTH,
        "Actions in all templates": limits.MAX_TEMPLATE_ACTIONS,
        "Characters in a template's delimiter": limits.MAX_DELIMITER_LENGTH,
        "Bounds in all version requirements": limits.MAX_VERSION_BOUNDS,
        "RE2 instructions in all regular expressions": limits.MAX_REGEXP_SIZE,
        "Levels inside `config` or `policy`": limits.MAX_CONFIG_DEPTH,
        "Problems reported": MAX_PROBLEMS,
    }
    return table(["What", "Limit"], [[what, f"{limit:,}"] for what, limit in rows.items()])


PAGES = {"job-fields.md": (field_reference,), "job-files.md": (gaps, driver_options, size_limits)}


def refreshed(page):
    """The page, with what stands between each pair of markers made again."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for part in PAGES[page]:
        between = re.search(rf"<!-- generated: {part.__name__} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        text = f"{text[: between.start(1)]}{part()}\n{text[between.end(1) :]}"
    return text


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(refreshed(name), encoding="utf-8")
