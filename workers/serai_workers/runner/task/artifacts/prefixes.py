"""The objects under a prefix in a bucket, as a folder."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

from serai_workers.runner.task.artifacts.entries import Chunks, Entry
from serai_workers.runner.task.artifacts.limits import MAX_ENTRIES, DownloadError, MissingError

MAX_PAGE_MB = 16


class Page(NamedTuple):
    """One part of a bucket's listing."""

    sizes: dict[str, int]
    """In bytes, by key."""
    next_token: str


def entries_under(path: str, page: Callable[[str, str], Page], read: Callable[[str], Chunks]) -> Iterator[Entry]:
    """`page` lists a prefix from a token on, and `read` downloads a key."""
    # Without the slash, "app" would also take "app-old/".
    prefix, token, found = path.removesuffix("/") + "/" if path else "", "", False
    for pages in count(1):
        sizes, token = page(prefix, token)
        for key, size_bytes in sizes.items():
            name, found = key.removeprefix(prefix).lstrip("/"), True
            yield Entry(name, "folder" if key.endswith("/") else "file", partial(read, key), size_bytes)
        if not token:
            break
        if pages > MAX_ENTRIES:
            raise DownloadError("the bucket's listing does not end")
    if not found:
        raise MissingError("the bucket holds nothing under that name")
