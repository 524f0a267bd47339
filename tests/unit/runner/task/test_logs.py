import os
import random
import stat
from contextlib import contextmanager
from itertools import pairwise
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serai.model.runner_request import LogPosition
from serai_workers.runner.state.confined import EscapeError
from serai_workers.runner.supervisor.rotation import RotatedLog
from serai_workers.runner.task.logs import LogReader
from tests.support.programs import require_root

WRITES = st.lists(st.text("ab\n", max_size=20).map(str.encode), max_size=8)


@contextmanager
def log_in(path, max_files=1000, max_file_bytes=8):
    folder = os.open(path, os.O_RDONLY)
    spec = {"task": "t", "max_files": max_files, "max_file_bytes": max_file_bytes, "disabled": False}
    log = RotatedLog(folder, "stdout", spec)
    yield log, LogReader(folder, "t", "stdout")
    # A supervisor's files are closed by its exit. Left open here, they would take later tests past select's limit.
    for descriptor in {folder, log._file} - {None}:
        os.close(descriptor)


@given(WRITES, st.integers(0, 12), st.integers(-30, 30))
def test_rotated_files_read_as_what_was_written(writes, lines, offset):
    with TemporaryDirectory() as path, log_in(path) as (log, reader):
        followed, position = b"", LogPosition()
        for data in writes:
            log.write(data)
            piece, position = reader.read(position)
            followed += piece
        whole = b"".join(writes)
        assert followed == whole
        assert max(entry.stat().st_size for entry in os.scandir(path)) <= 8
        assert reader.read(reader.at_offset(offset))[0] == whole[offset:]
        assert reader.read(reader.at_last_lines(lines))[0] == b"".join(whole.splitlines(True)[-lines:] * bool(lines))


def files_in(path):
    return [file.read_bytes() for file in sorted(path.iterdir(), key=lambda file: int(file.suffix[1:]))]


@pytest.mark.parametrize("restarts", [False, True])
def test_files_end_at_the_same_line_ends_however_the_output_arrives(tmp_path, restarts):
    chance = random.Random(1)
    whole = b"".join(b"x" * chance.randrange(10) + b"\n" for _ in range(400))
    chunkings = [range(0, len(whole), size) for size in (*range(1, 24), 639, 640, 641, len(whole))]
    chunkings += [[0, *sorted(chance.sample(range(len(whole)), chance.randrange(1, 300)))] for _ in range(50)]
    results = set()
    for number, cuts in enumerate(chunkings):
        (path := tmp_path / str(number)).mkdir()
        runs = [[]]
        for start, end in pairwise([*cuts, len(whole)]):
            runs[-1].append(whole[start:end])
            if restarts and start % 640 > 600:
                runs.append([])
        for writes in runs:
            with log_in(path, max_file_bytes=640) as (log, _):
                for data in writes:
                    log.write(data)
        results.add(tuple(files_in(path)))
    (files,) = results
    assert b"".join(files) == whole
    assert [630 <= len(file) <= 640 and file.endswith(b"\n") for file in files[:-1]] == [True] * 3


def test_a_long_line_moves_to_the_next_file_and_only_one_that_cannot_is_split(tmp_path):
    with log_in(tmp_path, max_file_bytes=640) as (log, _):
        for data in (b"a" * 399 + b"\n", b"b" * 399 + b"\n", b"c" * 100, b"c" * 900):
            log.write(data)
    assert files_in(tmp_path) == [b"a" * 399 + b"\n", b"b" * 399 + b"\n" + b"c" * 240, b"c" * 640, b"c" * 120]


def test_a_restarted_task_appends_and_only_the_newest_files_stay(tmp_path):
    for word in (b"one\n", b"two\n", b"three\n", b"four\n"):
        with log_in(tmp_path, max_files=2) as (log, reader):
            log.write(word)
            kept, _ = reader.read(LogPosition())
    assert kept.endswith(b"three\nfour\n")
    assert len(list(tmp_path.iterdir())) == 2


def test_a_device_in_a_logs_place_is_neither_written_nor_read(tmp_path):
    require_root()
    os.mknod(tmp_path / "t.stdout.0", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    with log_in(tmp_path) as (log, reader):
        log.write(b"output")
        assert log._file is None
        with pytest.raises(EscapeError, match="is a device"):
            reader.read(LogPosition())


def test_a_link_in_a_logs_place_is_neither_written_nor_read(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "private").write_text("mine")
    (tmp_path / "logs/t.stdout.0").symlink_to(tmp_path / "private")
    with log_in(tmp_path / "logs") as (log, reader):
        log.write(b"x")
        assert (tmp_path / "private").read_text() == "mine"
        with pytest.raises(EscapeError):
            reader.read(LogPosition())
