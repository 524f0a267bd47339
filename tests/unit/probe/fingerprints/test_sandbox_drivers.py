"""What the probe says of the exec, java and exec2 drivers."""

import pytest
from pydantic import ValidationError

from serai.host import sandbox
from serai_workers.probe.fingerprints.sandbox_drivers import SandboxDrivers, java_attributes
from serai_workers.runner.drivers.sandboxed.settings import SandboxSettings


def test_drivers_that_are_turned_off_say_so():
    reading = SandboxDrivers(enabled=False)()
    assert reading.attributes == {}
    assert [note.message for note in reading.notes] == [
        f"{driver} is not offered: SERAI_EXEC is false" for driver in ("exec", "java")
    ]


@pytest.mark.parametrize("before", ["", "VM warning: an option is deprecated\n"])
def test_javas_version_runtime_and_vm_are_read_from_its_three_lines(before):
    output = f'{before}openjdk version "17.0.15" 2025-04-15\nA Runtime (build 17)\nA VM (mixed mode)\n'
    assert java_attributes(output) == {
        "driver.java": "1",
        "driver.java.version": "17.0.15",
        "driver.java.runtime": "A Runtime (build 17)",
        "driver.java.vm": "A VM (mixed mode)",
    }


def test_a_java_that_prints_something_else_is_still_offered():
    assert java_attributes("hello") == {"driver.java": "1"}


def test_host_folders_are_absolute_and_not_the_root():
    assert SandboxSettings(exec_host_folders=" /opt/app/ ,//nix,").exec_host_folders == ("/opt/app", "/nix")
    for path in ("opt", "/", "/opt/.."):
        with pytest.raises(ValidationError, match="not an absolute path below /"):
            SandboxSettings(exec2_unveil=path)


def test_a_host_folder_comes_with_what_it_links_to_and_not_with_what_it_holds(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real")
    more = [str(tmp_path / name) for name in ("link", "real/inner", "missing")]
    assert [path for path in sandbox.host_paths(more) if sandbox.within(path, [str(tmp_path)])] == [
        str(tmp_path / "link"),
        str(tmp_path / "real"),
    ]
