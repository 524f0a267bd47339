from types import SimpleNamespace

import pytest

from serai.model.allocation import AllocationState
from serai.model.problem import SeraiError, UnavailableError
from serai.model.task_output import MAX_TAIL_BYTES, AllocationOutput, Tail, TaskOutput
from serai.node_api import wire
from serai_workers.api.http.guard import MAX_BODY_BYTES
from serai_workers.runner.reporter import AllocationReporter
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.outputs import Outputs

COMPLETE = AllocationState(status="complete")
NOISY = AllocationOutput(tasks={"main": TaskOutput(stdout=Tail(text="\0" * 65536))})


@pytest.fixture
def reporting():
    made = []

    def start(report, output_of=lambda _: NOISY):
        made.append(reporter := AllocationReporter(SimpleNamespace(report_allocations=report, report_services=print)))
        reporter.output_of = output_of
        return reporter

    yield start
    for reporter in made:
        reporter.close()


def body(states, outputs):
    return wire.signature_of("report_allocations").encode_arguments(states, outputs)


def written(folder, **logs):
    folders = Folders.of(folder, "a")
    folders.state_dir.mkdir(parents=True)
    folders.make("main")
    for task, data in logs.items():
        (folders.shared / f"logs/{task}.stdout.0").write_bytes(data)
    return folders


def test_a_backlog_of_output_travels_with_its_states_in_requests_that_the_api_takes(reporting):
    sent, outage = [], [UnavailableError("away")]

    def report(states, outputs=None):
        if outage:
            raise outage.pop()
        sent.append((set(states), set(outputs), len(body(states, outputs))))

    reporter = reporting(report)
    for number in range(30):
        reporter.set_state(str(number), COMPLETE)
    assert reporter.flush(60)
    assert sorted(int(name) for names, _, _ in sent for name in names) == list(range(30))
    assert all(states == outputs and size < MAX_BODY_BYTES for states, outputs, size in sent)


def test_an_api_worker_that_knows_no_output_still_learns_of_the_end(reporting):
    sent = {}

    def report(states, outputs=None):
        if outputs:
            raise SeraiError("The request for report_allocations does not fit this release: upgrade the older side.")
        sent.update(states)

    reporter = reporting(report)
    reporter.set_state("a", COMPLETE)
    assert reporter.flush(60)
    assert sent == {"a": COMPLETE}


def test_the_output_of_many_tasks_is_cut_until_it_fits_one_request(tmp_path):
    logs = dict.fromkeys(("a", "b", "c"), b"\0" * MAX_TAIL_BYTES)
    Outputs(tmp_path, MAX_TAIL_BYTES).collect(written(tmp_path, **logs), dict.fromkeys(logs, ()))
    output = Outputs(tmp_path, MAX_TAIL_BYTES).of("a")
    assert len(body({"a": COMPLETE}, {"a": output})) < MAX_BODY_BYTES
    assert [bool(each.stdout.text and each.stdout.cut) for each in output.tasks.values()] == [True] * 3


def test_a_secret_stays_hidden_when_a_later_runner_no_longer_knows_it(tmp_path):
    folders = written(tmp_path, main=b"the key is hunter22\n")
    Outputs(tmp_path, 100).collect(folders, {"main": {"hunter22"}})
    (later := Outputs(tmp_path, 100)).collect(folders, {"main": set()})
    assert later.of("a").tasks["main"].stdout.text == "the key is [redacted]\n"
