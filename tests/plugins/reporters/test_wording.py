import pytest

from trialrun_core import Spend
from trialrun_reporting.files import write_atomically
from trialrun_reporting.text import duration, percent, printable, score_text, spend_text


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (0, "0%"),
        (1, "100%"),
        (2 / 3, "67%"),
        (0.9999, "99.99%"),
        (0.001, "0.1%"),
        (1e-9, "<0.001%"),
    ],
)
def test_only_none_and_all_read_as_0_and_100(rate, text):
    assert percent(rate) == text


def test_a_near_miss_does_not_look_like_a_tie():
    assert score_text(0.7996, 0.8) == "score 0.7996, threshold 0.8000"
    assert score_text(0.8, 0.8) == "score 0.80, threshold 0.80"


@pytest.mark.parametrize(
    ("ms", "text"), [(4, "4ms"), (999.9, "1.0s"), (59_990, "1m 00s"), (3_720_000, "1h 02m")]
)
def test_durations(ms, text):
    assert duration(ms) == text


@pytest.mark.parametrize(
    ("spend", "text"),
    [
        ({}, "no usage reported"),
        ({"total_tokens": 5, "cost_usd": 0.00001}, "5 tokens, <$0.0001"),
        ({"total_tokens": 5, "unpriced_models": ["m"]}, "5 tokens, cost unknown (no price for m)"),
        (
            {"total_tokens": 5000, "cost_usd": 1.5, "unpriced_models": ["m"]},
            "5,000 tokens, at least $1.50 (no price for m)",
        ),
    ],
)
def test_an_unknown_price_is_never_zero(spend, text):
    assert spend_text(Spend(**spend)) == text


def test_printable_spells_out_what_would_act():
    text = "\x1b[31mred\x1b[0m \x1b[2J \x9b \u202e \ud800 ##vso[x] é日本\r\nb"
    assert printable(text) == "red \\x1b[2J \\x9b \\u202e \\ud800 ## vso[x] é日本\nb"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def parts():
        yield "half"
        raise OSError("disk full")

    (tmp_path / "report").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_atomically(tmp_path / "report", parts())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report": "old"}
