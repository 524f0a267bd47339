import pytest

from serai.explain.trouble import secrecy
from tests.support.placing import group, job, task

HUSH = "hunter2x"


@pytest.mark.parametrize(
    "fields",
    [
        {"env": {"DB_PASSWORD": HUSH}},
        {"env": {"ApiKey": HUSH}},
        {"env": {"DATABASE": f"postgres://app:{HUSH}@db/app"}},
        {"env": {"OPTIONS": f"-Xmx1g -Ddb.password={HUSH}"}},
        {"config": {"args": ["--token", HUSH]}},
        {"config": {"args": ["-c", f"serve --client-secret {HUSH} --port 80"]}},
        {"config": {"auth": {"username": "me", "password": HUSH}}},
    ],
)
def test_a_secret_in_the_job_is_known_by_its_place(fields):
    assert secrecy.secrets_in(job(group(tasks=[task().model_copy(update=fields)]))) == {HUSH}


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("Env[MODE]", "fast", "fast"),
        ("Env[PIN_TOKEN]", "1", "[redacted]"),
        ("Env[STRIPE]", "sk_live_4eC39HqLyjWDarjtT1zdp7dc", "[redacted]"),
        ("Env[URL]", "https://me:pw@db/x?token=abc&page=2", "https://me:[redacted]@db/x?token=[redacted]&page=2"),
        ("image", "app:0123456789abcdef0123456789abcdef01234567", "app:0123456789abcdef0123456789abcdef01234567"),
        ("args[1]", f"say {HUSH}", "say [redacted]"),
    ],
)
def test_a_diff_shows_a_value_only_as_far_as_it_looks_harmless(name, value, shown):
    assert secrecy.shown_value({HUSH}, name, value) == shown


def test_a_long_text_full_of_secret_names_is_searched_to_its_end():
    text = f"-{'secret' * 20_000} password={HUSH}"
    assert secrecy.secrets_in(job(group(tasks=[task(env={"A": text})]))) == {HUSH}


@pytest.mark.parametrize(
    ("value", "is_secret"),
    [
        ("$up3rS3cret", True),
        ("/Xk3q9Zr7Lm2Vb8Nc4Tw6Yh1", True),
        ("${NOMAD_META_pass}", False),
        ("$DB_PASS", False),
        ("/run/secrets/db", False),
    ],
)
def test_a_password_may_start_like_a_variable_or_a_path(value, is_secret):
    assert bool(secrecy.secrets_in(job(group(tasks=[task(env={"PASSWORD": value})])))) == is_secret
