"""A secret is in no output, in any usual encoding."""

import base64
import html
import io
import json
import re
import shlex
import textwrap
from urllib.parse import quote, quote_plus

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from support.specs import emit, grader, run, shell, spec, stimulus
from trialrun.base.redaction import Redactor
from trialrun_core import ErrorNotice, ToolCall, UnknownEvent

SECRETS = [
    "sk-test-Zq81Lm3xPw7Rt5Yb2Nc9Vd4Hf6Jg0KsAaBbCcDdEeFfGgHhIiJjKkLlMmNnOoPpQqRr",
    "madeUp7Xk/Q2mZ+bPxRfi91==",
    "corr3ct horse!(b&ttery)<*~>???>>>",
    'it\'s "quoted" back\\slash 100%',
    "pässwörd-Zq81-😀-Lm3x",
    "first1 line\nsecond\tline",
    "a1!b2@c3#d4$",
]


def escaped(letters, form):
    return lambda text: re.sub(letters, lambda found: form % ord(found[0]), json.dumps(text)[1:-1])


ENCODERS = {
    "quote": quote,
    "form": quote_plus,
    "lower case": lambda text: re.sub("%..", lambda found: found[0].lower(), quote_plus(text)),
    "encodeURIComponent": lambda text: quote(text, safe="!'()*"),
    "encodeURI": lambda text: quote(text, safe="!'()*;/?:@&=+$,#"),
    "Java's URLEncoder": lambda text: quote_plus(text, safe="*").replace("~", "%7E"),
    "twice in a URL": lambda text: quote(quote_plus(text), safe=""),
    "JavaScript": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "PHP": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "Go and Gson": escaped("[<>&=']", "\\u%04x"),
    ".NET": escaped("[<>&+']", "\\u%04X"),
    "JSON in JSON": lambda text: json.dumps(json.dumps(text).replace("/", "\\/"))[3:-3],
    "JSON in a URL": lambda text: quote(json.dumps(text)[1:-1]),
    "bytes": lambda text: repr(text.encode())[2:-1],
    "HTML": html.escape,
    "shell": lambda text: shlex.quote(text).strip("'"),
    "YAML": lambda text: yaml.safe_dump(text, default_style='"', width=10).strip()[1:-1],
    "single-quoted YAML": lambda text: text.replace("'", "''"),
    "escaped letters": escaped("(?<!\\\\)[ZLt]", "\\x%02x"),
}


def knowing(secret):
    redactor = Redactor()
    redactor.add("KEY", secret)
    return redactor


@pytest.mark.parametrize("secret", SECRETS)
def test_every_spelling_is_replaced_whole(secret):
    redactor = knowing(secret)
    for name, encode in ENCODERS.items():
        text = f"before {encode(secret)} after"
        assert re.fullmatch(r"before \[REDACTED:KEY\S*\] after", redactor.text(text)), name
        assert redactor.data(text.encode()) == redactor.text(text).encode(), name
        assert "REDACTED" in redactor.model(ErrorNotice(message=text)).message, name


REDACTORS = {secret: knowing(secret) for secret in SECRETS}


@settings(max_examples=150)
@given(
    st.sampled_from(SECRETS),
    st.binary(max_size=70),
    st.binary(max_size=5),
    st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]),
    st.sampled_from([60, 64, 76, 1000]),
    st.sampled_from(["\n", "\r\n", "\n+", "\n    ", "\\n"]),
)
def test_base64_is_found_at_any_alignment_and_across_lines(
    secret, before, after, encode, width, line_end
):
    digits = encode(before + secret.encode() + after).decode()
    text = line_end.join(textwrap.wrap(digits, width, break_on_hyphens=False))
    left = re.sub(r"\[REDACTED:.*?\]", "", REDACTORS[secret].text(text)).replace(line_end, "")
    assert len(left) <= len(digits) - (len(secret.encode()) * 4 // 3 - 2) + 2


def test_an_encoded_secret_across_two_chunks_of_a_file_is_found():
    copy, padding = io.BytesIO(), b"." * ((1 << 20) - 50)
    text = quote(quote_plus(SECRETS[2])).encode()
    REDACTORS[SECRETS[2]].copy(io.BytesIO(padding + text), copy)
    assert copy.getvalue() == padding + b"[REDACTED:KEY#encoded]"


def test_a_near_miss_is_left_alone():
    secret = "Zq81" + "\\ \n'%" * 12 + "end"
    for text in (secret[:-1], json.dumps(secret[:-1]), quote(secret[:-1]), "Zq81" + "\\" * 500):
        assert knowing(secret).text(text) == text


def test_any_field_of_an_event_is_redacted():
    secret = "4929173650284417"
    redactor = knowing(secret)
    for model in (
        ErrorNotice(message="m", type=secret, url=secret, code=int(secret)),
        ToolCall(tool_name="t", arguments={"type": secret, "status": [int(secret)]}),
        UnknownEvent(type=secret, agent_id=secret, timestamp=secret),
    ):
        assert secret.encode() not in redactor.model(model).to_json()


@pytest.mark.parametrize(
    "written",
    [
        "'it''s-a-s3cret-value-42'",
        r'"\x69t\u0027s-a-s3cr\x65t-v\U00000061lue-42"',
        '"it\'s-a-s3c\\\n      ret-val\\\n      ue-42"',
        ">-\n      it's-a s3cret\n      value-42",
        "|\n      it's-a\n      s3cret-value-42",
    ],
)
def test_the_stored_spec_holds_no_secret_however_yaml_spells_it(project, written):
    text = f"agent_environment:\n  env:\n    DB_PASSWORD: {written}\n"
    result = run(
        project, text + "name: e\ndefaults: {executor: mock}\nstimuli: [{name: a, prompt: b}]"
    )
    [source] = (result.run_dir / "sources").iterdir()
    assert not re.search("s3c|-42", source.read_text())
    assert "stimuli" in source.read_text()


def test_a_spelling_that_cannot_be_put_back_never_regrades_to_a_pass(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRETS[1])
    agent = shell(emit("assistant_message", content=quote(SECRETS[1])))
    first = run(project, spec(stimulus("s", grader("exit-success")), executor=agent))
    project.write("eval.yaml", spec(stimulus("s", grader("output-not-contains", substring="Q2mZ"))))
    results = (first.run_dir / "results.jsonl").read_bytes()
    done = project.cli("grade", "-e", "eval.yaml", stdin=results)
    assert b"Q2mZ" not in results
    assert done.exit_code == 1 and "redacted" in done.output
