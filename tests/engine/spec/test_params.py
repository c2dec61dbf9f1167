import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialrun.inputs.documents.document import Document
from trialrun.inputs.documents.params import Combination, fill
from trialrun.inputs.spec.loading import load_spec
from trialrun.project import find_project


def load(project, prompt, sidecar=None, extra="", **flags):
    if sidecar:
        project.write("eval.params.yaml", sidecar)
    path = project.write(
        "eval.yaml", f"name: demo\n{extra}stimuli:\n  - name: s\n    prompt: {prompt}\n"
    )
    return load_spec(path, find_project(project.path), flags)


def prompts(loaded):
    return {one.name: one.prompt for one in loaded.spec.stimuli}


def test_flags_beat_the_sidecar_which_beats_the_project_which_beats_the_default(project):
    project.write(".trialrun.yaml", "params: {A: project, B: project, C: project}")
    loaded = load(project, "${A} ${B} ${C=no} ${D=default}", "params: {A: file, B: file}", A="flag")
    assert prompts(loaded) == {"s": "flag file project default"}


def test_lists_multiply_and_zipped_lists_advance_together(project):
    loaded = load(
        project, "${X}-${A}${B}", "params:\n  A: !zip [a, b]\n  B: !zip [1, 2]\n  X: [x, y]"
    )
    assert list(prompts(loaded).values()) == ["x-a1", "x-b2", "y-a1", "y-b2"]
    assert next(iter(prompts(loaded))) == "s [A=a, B=1, X=x]"


def test_what_is_no_placeholder_stays_as_written(project):
    assert prompts(load(project, "'$${A} ${X:-y} ${{ ci }} $A'")) == {
        "s": "${A} ${X:-y} ${{ ci }} $A"
    }


@pytest.mark.parametrize(
    ("sidecar", "extra", "code"),
    [
        ("params: {AA: 1}", "", "undefined-param"),
        ("params: {A: {x: 1}}", "", "invalid-params-file"),
        ("params: [", "", "invalid-params-file"),
        ("params: {A: !zip [1], B: !zip [1, 2]}", "version: ${B}\n", "zip-length-mismatch"),
        ("params: {A: [a, b]}", "description: ${A}\n", "eval-load-error"),
        (f"params: {{A: {list(range(101))}}}", "", "eval-load-error"),
    ],
)
def test_faulty_params_stop_the_load(project, sidecar, extra, code):
    loaded = load(project, "say ${A}", sidecar, extra)
    assert loaded.fatal
    assert [one.code for one in loaded.diagnostics if one.severity == "error"] == [code]


@given(st.text())
def test_a_value_can_never_add_structure(value):
    document = Document(None, b"whole: ${A}\nquoted: '${A}'\ninside: x${A}\n")
    data = document.data(Combination({"A": value}).substitute)
    assert (data["quoted"], data["inside"]) == (value, f"x{value}")
    assert data["whole"] == value or isinstance(data["whole"], int | float)


@given(st.text("${}=Aa :-"))
def test_escaping_gives_back_any_text(text):
    assert fill(text.replace("${", "$${"), {"A": "changed"}) == text


@pytest.mark.parametrize(
    ("value", "meaning"), [("7", 7), ("true", True), ("null", "null"), ("", ""), ("7\n", "7\n")]
)
def test_a_whole_unquoted_placeholder_takes_its_values_type(value, meaning):
    assert Document(None, b"a: ${A}").data(Combination({"A": value}).substitute) == {"a": meaning}
