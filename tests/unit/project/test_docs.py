"""Every link in a Markdown file, and every page, file or module that the docs and the source name, exists."""

import re
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest

from serai.model import job_meta
from tests.support.programs import ROOT

# A node's attribute, and the keys of a job's meta.
NOT_CODE = {"serai.version", job_meta.AFTER, job_meta.AFTER_FAILURE, job_meta.MAX_RUNNING, job_meta.TIME_LIMIT}
FOLDERS = (".ci", "benchmarks", "docs", "examples", "shared", "tests", "workers")
FILES = [
    path for path in (*ROOT.glob("*"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*"))) if path.is_file()
]
PAGES = sorted(path for path in FILES if path.suffix == ".md")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    names = [
        re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    ]
    return {f"{name}-{repeats}" if (repeats := names[:i].count(name)) else name for i, name in enumerate(names)}


def links(page):
    """Each relative link: as written, its file and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


def is_defined(dotted_name):
    try:
        resolve_name(dotted_name)
    except (ImportError, AttributeError):
        return False
    return True


@each_page
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# `serai why`: a job\n```sh\n# comment\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# Top\n[a](other.md#serai-why-a-job) [b](#top) [c](https://example.org) [d](gone.md) [e](other.md#comment)"
    )
    assert broken_links(page) == ["gone.md", "other.md#comment"]


def test_every_page_that_the_source_names_exists():
    sources = (path for path in FILES if path.suffix != ".pyc")
    named = {name for path in sources for name in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())}
    assert named
    assert [name for name in sorted(named) if not (ROOT / name.decode()).exists()] == []


@each_page
def test_every_file_and_module_that_a_page_names_exists(page):
    text = re.sub(r"Create\s+`\S+`", "", prose(page))
    paths = re.findall(rf"`((?:{'|'.join(FOLDERS)})/[\w./-]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    names = re.findall(r"`(serai_workers(?:\.\w+)+|serai\.\w+(?:\.\w+)*)`", text)
    assert [name for name in names if name not in NOT_CODE and not is_defined(name)] == []
    modules = re.findall(r"python -m ((?:tests|benchmarks)[\w.]+)", page.read_text())
    assert [name for name in modules if not find_spec(name)] == []


def test_the_readme_lists_every_page():
    listed = {file for _, file, _ in links(ROOT / "README.md")}
    assert [page for page in PAGES if page.is_relative_to(ROOT / "docs") and page not in listed] == []
