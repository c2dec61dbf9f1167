import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trialrun_grading.values import compact_json
from trialrun_grading.wording import around, head, tail

seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (2.0, "2"),
        (-0.0, "0"),
        (-1.5e-5, "-0.000015"),
        (1e-7, "1e-7"),
        (1.25e17, "125000000000000000"),
        (1e21, "1e+21"),
        (float("nan"), "null"),
    ],
)
def test_numbers_are_written_as_in_javascript(number, text):
    assert compact_json(number) == text


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_keep_their_value(number):
    assert float(json.loads(compact_json([number]))[0]) == number


@seeded
@given(st.integers(0, 500), st.integers(0, 500), st.integers(0, 1100))
def test_an_excerpt_has_all_of_a_key_or_none_of_it(before, after, position):
    key = "sk-" + "Q" * 40
    text = " " * before + key + " " * after
    for excerpt in head(text), tail(text), around(text, position):
        assert key in excerpt or "Q" not in excerpt
        assert len(excerpt) <= 302


def test_excerpts_of_text_without_spaces_are_not_blank():
    assert head("日本語" * 200).startswith("日本語")
    assert "needle" in around("f(x);" * 1000 + "needle" + "f(x);" * 1000, 5000)
