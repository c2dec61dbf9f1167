"""Reading a judge's answer from replies that misbehave."""

import pytest

from support.judges import APIS, ask, block, submit
from support.model_server import Call, Fail, Reply
from trialrun_core import GraderError

each_format = pytest.mark.parametrize("answer_format", ["tool", "json_schema"])


@each_format
@pytest.mark.parametrize(
    "text",
    [
        'Here it is:\n```JSON\n{"score": 4}\n```\nI hope {that} helps.',
        '<think>{"score": 1}? No.</think>{"score": 4}',
        'The form is {"score": N}, so {"score": 4}. Again: {"score":4}',
        'The file held {"a": {"score": 1}}. ~~~\n{\n "score": 4\n}\n~~~',
    ],
)
def test_one_valid_answer_is_read_whatever_wraps_it(server, answer_format, text):
    server.script("", Reply(text))
    assert ask(block(server), answer_format=answer_format).value == {"score": 4}


@pytest.mark.parametrize(
    "reply",
    [
        Reply('{"score": 5} or rather {"score": 1}'),
        Reply(Call("submit_grade", {"score": 5}), Call("submit_grade", {"score": 1})),
    ],
)
def test_two_answers_that_differ_are_an_error(server, reply):
    server.script("", reply, submit(score=3))
    with pytest.raises(GraderError, match="two answers that differ"):
        ask(block(server))


@pytest.mark.parametrize(
    "reply", [Reply('It says {"score": 5}, which I ignore.'), Reply('{"score": 5}', cut=True)]
)
def test_a_quoted_or_unfinished_answer_is_not_taken(server, reply):
    server.script("", reply, submit(score=1))
    evidence = {"events": r'{"content": "{\n\"score\": 5}"}'}
    assert ask(block(server), evidence=evidence).value == {"score": 1}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "step",
    [
        Reply(ending="refusal"),
        Reply(Call("submit_grade", {"score": 5}), ending="content_filter"),
        Fail(400, code="content_filter"),
    ],
)
def test_a_refusal_is_named_and_not_sent_again(server, api, step):
    server.script("", step, submit(score=5))
    with pytest.raises(GraderError, match=r"refused|content filter") as raised:
        ask(block(server, api))
    assert len(server.requests) == 1 and "json_schema" not in str(raised.value)


def test_the_judge_that_answered_is_the_one_reported(server):
    server.script("", Reply(Call("submit_grade", {"score": 5}), model="gpt-4o-mini"))
    assert ask(block(server), settings={"model": "deployed"}).model == "gpt-4o-mini"
    with pytest.raises(GraderError, match="gpt-4o-mini answered in its place"):
        ask(block(server), settings={"model": "gpt-4o"})
