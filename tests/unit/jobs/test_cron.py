from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serai.model.job import Periodic
from serai.model.job.cron import next_launch, translate
from serai.model.job.durations import format_duration, parse_duration


def launches(count, after, *crons, zone="UTC"):
    moment, found = datetime.fromisoformat(after + "Z"), []
    while len(found) < count and (moment := next_launch(Periodic(crons=list(crons), time_zone=zone), moment)):
        found.append(moment.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00").removesuffix(" 00:00"))
    return found


# The 1st of February 2027 is a Monday.
@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@weekly", ["2027-02-07", "2027-02-14"]),
        ("*/20 * * * * * *", ["2027-02-01 00:00:20", "2027-02-01 00:00:40"]),
        ("0 0 1 jan * 2030", ["2030-01-01"]),
        ("0 0 1 1 * 2020", []),
        ("0 0 30 2 *", []),
        ("0 0 29 February ?", ["2028-02-29", "2032-02-29"]),
        ("0 0 L * *", ["2027-02-28", "2027-03-31"]),
        ("0 0 LW * *", ["2027-02-26", "2027-03-31"]),
        ("0 0 6W * *", ["2027-02-05", "2027-03-05"]),
        ("0 0 30W * *", ["2027-03-30", "2027-04-30"]),
        ("0 0 * * 5L", ["2027-02-26", "2027-03-26"]),
        ("0 0 * * FRI#2", ["2027-02-12", "2027-03-12"]),
        ("0 0 3 * 7", ["2027-02-03", "2027-02-07"]),
        ("0 0 * * 6-7", ["2027-02-06", "2027-02-07"]),
        ("50/5 0 * * *", ["2027-02-01 00:50", "2027-02-01 00:55"]),
        ("0 23-1 * * *", ["2027-02-01 01:00", "2027-02-01 23:00"]),
    ],
)
def test_an_expression_launches_when_it_says(cron, expected):
    assert launches(2, "2027-02-01T00:00", cron) == expected


def test_the_earliest_of_several_expressions_wins():
    assert launches(2, "2027-02-01T00:00", "0 9 * * *", "0 3 * * *") == ["2027-02-01 03:00", "2027-02-01 09:00"]


def test_a_skipped_time_does_not_launch_and_a_repeated_one_launches_twice():
    zone = "America/New_York"
    assert launches(2, "2027-03-13T00:00", "30 2 * * *", zone=zone) == ["2027-03-13 07:30", "2027-03-15 06:30"]
    assert launches(2, "2027-11-07T00:00", "30 1 * * *", zone=zone) == ["2027-11-07 05:30", "2027-11-07 06:30"]


@pytest.mark.parametrize(
    "cron", ["", "* * * *", "@reboot", "60 * * * *", "*/0 * * * *", "0 0 0 * *", "0 0 * * 1#6", ", * * * *"]
)
def test_a_bad_expression_is_refused(cron):
    with pytest.raises(ValueError, match=r"\w"):
        translate(cron)


ENTRIES = st.sampled_from(
    ["*", "?", "1", "7", "2-5", "5-2", "*/2", "3/2", "L", "LW", "2W", "31W", "3L", "0#5", "7-1", "2031"]
)


@given(st.lists(st.lists(ENTRIES, min_size=1, max_size=2).map(",".join), min_size=2, max_size=2), st.sampled_from("*2"))
def test_whatever_is_accepted_has_a_later_launch_or_none(days, month):
    cron = f"0 0 {days[0]} {month} {days[1]}"
    try:
        translate(cron)
    except ValueError:
        return
    after = datetime.fromisoformat("2027-02-01T00:00Z")
    moment = next_launch(Periodic(cron=cron, time_zone="Europe/Paris"), after)
    assert moment is None or moment > after


@given(st.integers(-(2**63) + 1, 2**63 - 1))
def test_a_duration_reads_back(ns):
    assert parse_duration(format_duration(ns)) == ns
