import os

from structlog.testing import capture_logs

from serai.model.record import new_ids
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state import removal
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.garbage_collection import FolderCollector


class FakeAllocations:
    def __init__(self, *names):
        self.ended, self.stuck, self.tries = dict.fromkeys(names, 0), set(), 0

    def removable(self):
        return dict(self.ended)

    def with_wanted_disks(self, names):
        return set()

    def remove(self, name):
        if name in self.stuck:
            self.tries += 1
            raise PermissionError("not allowed")
        del self.ended[name]


def test_a_folder_that_cannot_be_removed_is_logged_and_tried_again_and_holds_up_no_other(tmp_path):
    allocations = FakeAllocations("a", "b", "c")
    allocations.stuck = {"b"}
    collector = FolderCollector(allocations, RunnerSettings(data_dir=tmp_path, keep_allocations=0))
    with capture_logs() as logs:
        for now in range(0, 45, 5):
            collector.collect(now)
    assert (list(allocations.ended), allocations.tries) == (["b"], 5)
    assert {(entry["allocation"], entry["reason"]) for entry in logs} == {("b", "not allowed")}
    allocations.stuck = set()
    collector.collect(80)
    assert allocations.ended == {}


def test_only_what_a_partial_removal_left_is_swept_up_without_notes(tmp_path):
    remnant, whole, new = (Folders.of(tmp_path, name) for name in new_ids(3))
    (remnant.root / "t/local/cache").mkdir(parents=True)
    whole.make("t")
    new.state_dir.mkdir(parents=True)
    new.root.mkdir()
    FolderCollector(FakeAllocations(), RunnerSettings(data_dir=tmp_path)).collect(0)
    assert [each.root.exists() for each in (remnant, whole, new)] == [False, True, True]


def test_a_folder_of_any_depth_is_removed(tmp_path):
    folder = os.open(tmp_path, os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("deep", dir_fd=folder)
        outer, folder = folder, os.open("deep", os.O_RDONLY, dir_fd=folder)
        os.close(outer)
    os.close(folder)
    removal.remove_tree(tmp_path / "deep")
    assert list(tmp_path.iterdir()) == []
