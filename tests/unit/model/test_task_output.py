import pytest
from hypothesis import given
from hypothesis import strategies as st

from serai.model.task_output import Tail, tail_of


@pytest.mark.parametrize(
    ("data", "limit", "expected"),
    [
        (b"hello\n", 6, Tail(text="hello\n")),
        (b"hello\n", 3, Tail(text="lo\n", cut=True)),
        (b"hello", 0, Tail(cut=True)),
        ("\u20ac\u20ac".encode(), 5, Tail(text="\u20ac", cut=True)),
        (b"a\xffb", 10, Tail(text="a\ufffdb", binary=True)),
        (b"\xff" * 6, 6, Tail(text="\ufffd\ufffd", cut=True, binary=True)),
    ],
)
def test_a_tail_says_how_it_differs_from_the_stream(data, limit, expected):
    assert tail_of(data, limit) == expected


@pytest.mark.parametrize(
    ("limit", "text"), [(100, "a [redacted] b [redacted] on"), (28, "[redacted] b [redacted] on"), (3, " on")]
)
def test_secrets_are_left_out_even_where_they_overlap_or_lie_across_the_cut(limit, text):
    data = b"a hunter2hunter2-xyz b hunter2hunter2 on"
    assert tail_of(data, limit, ["hunter2hunter2\n", "ter2-xyz", "on"]).text == text


@given(st.binary(max_size=60), st.integers(0, 40))
def test_a_tail_fits_its_limit_and_is_marked_unless_it_is_the_whole(data, limit):
    tail = tail_of(data, limit)
    assert len(tail.text.encode()) <= limit
    assert tail.cut or tail.binary or tail.text.encode() == data
