import shlex

import pytest

from serai.model import figures
from serai.model.commands import command_line


@pytest.mark.parametrize(
    ("part", "whole", "text"),
    [(28, 100, "28%"), (1121, 4000, "28%"), (285, 1000, "29%"), (0, 9, "0%"), (1, 10**6, "1%"), (5, 0, "0%")],
)
def test_a_percentage_is_the_nearest(part, whole, text):
    assert figures.percent(part, whole) == text


def test_only_all_of_it_is_100_percent():
    assert [figures.percent(part, 1000) for part in (999, 1000, 1500)] == ["99%", "100%", "150%"]


def test_sizes_rates_and_durations_take_a_fitting_unit():
    assert list(map(figures.size, (0, 1023, 1024, 5 << 20, 256 << 20, 3 << 40))) == [
        *("0 B", "1023 B", "1.0 KiB", "5.0 MiB", "256 MiB", "3.0 TiB")
    ]
    assert list(map(figures.hertz, (4000, 8_000_000))) == ["4000 MHz", "8,000 GHz"]
    assert list(map(figures.rate, (0, 0.001, 0.025, 2.5, 1200))) == ["0/s", "3.6/h", "1.5/min", "2.5/s", "1,200/s"]
    assert list(map(figures.duration, (-1, 185, 3660, 187_200))) == ["0s", "3m5s", "1h1m", "2d4h"]


def test_allocated_amounts_share_a_unit_only_where_they_have_the_same():
    assert figures.allocated((1120, 512, 0), (4000, 8192, 0)) == [
        (0.28, "28%", "1120/4000 MHz"),
        (0.0625, "6%", "512 MiB/8.0 GiB"),
        (0, "0%", "0 B/0 B"),
    ]
    assert figures.allocated((100, 0, 0), (8_000_000, 0, 0))[0].amounts == "100 MHz/8,000 GHz"


@pytest.mark.parametrize("name", ["it's", "$(reboot)", "a;b", "-web", "*"])
def test_a_suggested_command_keeps_each_name_one_argument(name):
    words = shlex.split(command_line("job revert", name, 3, namespace="shop", flags=["-detach"]))
    assert words == ["serai", "job", "revert", "-namespace=shop", "-detach", *["--"] * name.startswith("-"), name, "3"]
