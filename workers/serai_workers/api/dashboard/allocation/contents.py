"""What lies at a path in an allocation's folder: a page of a folder's entries, or the start of a file."""

import codecs

from serai.cluster.task_files import TaskFileOperations
from serai.model import figures
from serai.model.commands import command_line
from serai.model.task_files import FileEntry
from serai_workers.api.dashboard.replies import Json, figure, natural_key, paged

SHOWN_BYTES = 64 << 10


def at_path(cluster: TaskFileOperations, allocation_id: str, path: str, page: int) -> Json:
    path = path or "/"
    if cluster.stat_file(allocation_id, path).is_dir:
        entries = sorted(
            cluster.list_files(allocation_id, path), key=lambda each: (not each.is_dir, natural_key(each.name))
        )
        return {"entries": paged(entries, page, _entry)}
    piece = cluster.read_file(allocation_id, path, limit=SHOWN_BYTES)
    is_whole = len(piece.data) >= piece.size_bytes
    # Without `final`, a character that the limit has cut in two is left out.
    text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(piece.data, final=is_whole)
    return {
        "text": None if "\0" in text else text.replace("\r\n", "\n"),
        "size": figure(piece.size_bytes, figures.size),
        "shown": None if is_whole else figure(len(piece.data), figures.size),
        "command": command_line("alloc fs", piece.allocation_id, path),
    }


def _entry(entry: FileEntry) -> Json:
    return entry.model_dump(include={"name", "is_dir", "mode", "modified_at"}) | {
        "size": figure(entry.size_bytes, figures.size)
    }
