"""The verdicts that the unit tests expect are a real Nomad's."""

import pytest

from benchmarks.nomad_server import NomadError, NomadServer
from serai import admit, parse_job
from tests.support.job_text import EVERYTHING
from tests.support.job_verdicts import ACCEPTED, REFUSED, REFUSED_FOR_CONSUL
from tests.support.programs import require


@pytest.fixture(scope="module")
def nomad():
    require("nomad")
    with NomadServer() as server:
        yield server


def objection(nomad, text):
    try:
        return nomad.request("POST", "/v1/validate/job", {"Job": nomad.parse(text)})["Error"]
    except NomadError as error:
        return str(error)


def test_nomad_refuses_what_serai_refuses(nomad):
    assert [words for words, text in REFUSED.items() if not objection(nomad, text)] == []


def test_nomad_accepts_what_serai_accepts_and_what_only_consul_refuses(nomad):
    objections = {name: objection(nomad, text) for name, text in (ACCEPTED | REFUSED_FOR_CONSUL).items()}
    # This server has no Vault.
    assert {name: text for name, text in objections.items() if text and "not enabled" not in text} == {}


def test_the_json_that_nomad_makes_of_a_file_is_the_same_job(nomad):
    job = parse_job(nomad.request("POST", "/v1/jobs/parse", {"JobHCL": EVERYTHING}))
    assert admit(job) == admit(parse_job(EVERYTHING))
    assert job.source.unknown_keys == {}
