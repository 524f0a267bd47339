import subprocess
import sys

import pytest

from serai.host.child import ChildError, ChildTimeoutError, run_child
from tests.support.executables import is_gone
from tests.support.programs import wait_for


def test_gives_the_exit_code_and_both_outputs():
    assert run_child(["sh", "-c", "cat; echo no >&2; exit 3"], stdin="yes", timeout_s=30) == (3, "yes", "no\n")


@pytest.mark.parametrize("prelude", ["", "exec >&- 2>&-;"])
def test_a_program_that_hangs_is_killed_with_its_children(tmp_path, prelude):
    with pytest.raises(ChildTimeoutError, match="within 1 s"):
        run_child(["sh", "-c", f"{prelude} sleep 600 & echo $! > {tmp_path}/pid; wait"], timeout_s=1)
    wait_for("end of the child", lambda: is_gone((tmp_path / "pid").read_text()))


def test_a_child_that_holds_the_pipe_does_not_hold_up_the_answer():
    ran = run_child(["sh", "-c", "sleep 600 & echo $!"], timeout_s=60)
    wait_for("end of the child", lambda: is_gone(ran.stdout))


def test_a_flood_of_output_is_cut_off():
    with pytest.raises(ChildError, match="more than 64 KiB"):
        run_child(["yes"], timeout_s=60, max_output_bytes=1 << 16)


def test_a_missing_program_is_an_error_with_the_cause(tmp_path):
    with pytest.raises(ChildError, match="cannot be run: No such file"):
        run_child([tmp_path / "absent"], timeout_s=1)


def test_a_child_of_a_background_thread_ends_with_the_process(tmp_path):
    program = f"""
import pathlib, threading, time
from serai.host.child import run_child
argv = ["sh", "-c", "echo $$ > {tmp_path}/pid; exec sleep 600"]
threading.Thread(target=lambda: run_child(argv, timeout_s=600), daemon=True).start()
while not pathlib.Path("{tmp_path}/pid").exists():
    time.sleep(0.01)
time.sleep(0.5)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    wait_for("end of the child", lambda: is_gone((tmp_path / "pid").read_text()))
