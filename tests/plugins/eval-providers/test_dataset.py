import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.specs import grader, says, shell, spec, stimulus
from trialrun.base.patterns.matching import find
from trialrun.inputs.plugins import new_plugins
from trialrun.inputs.spec.providing import SpecLoader
from trialrun.project import find_project
from trialrun_core import Pattern, TrialrunError
from trialrun_eval_provider_dataset import rows
from trialrun_eval_provider_dataset.syntax import ESCAPES

ASK = stimulus("ask", says("{{answer}}"), prompt="{{question}}")
CLEAN = 'question,answer\nWhere?,São Paulo\n"One, ""two""\nthree",007\n'
PAIRS = [("Where?", "São Paulo"), ('One, "two"\nthree', "007")]
ODD = [
    *("007", "1e3", "1.50", "true", "null", "~", "${x}", "$${x}", "{{x}}", "{{answer}}", "{{"),
    *("a: b", "[1]", "*a", "# no", "=1+1", "(?i)a.*", "a|b", "\\d", "it's", "$(touch hit)"),
    *("`touch hit`", "; touch hit", '"', "a\nb", "😀", "!x", "{a,b}", "@(x)", "[a]?", "-n"),
]


def table(*lines):
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue()


def load(project, data, *stimuli, name="data.csv", params=None, root=None, **source):
    project.write(name, data)
    dataset = {"path": name, **source}
    path = project.write("eval.yaml", spec(*stimuli or [ASK], dataset=dataset, **root or {}))
    found = find_project(project.path)
    [loaded] = SpecLoader(new_plugins(), found, None, project.path).load(path, found, params or {})
    return loaded


def pairs(loaded):
    assert loaded.diagnostics == []
    return [(one.prompt, one.graders[0].config["substring"]) for one in loaded.spec.stimuli]


def refusal(project, *arguments, **options):
    with pytest.raises(TrialrunError) as caught:
        load(project, *arguments, **options)
    return str(caught.value).replace(f"{project.path}/", "")


def verdicts(project, cells, command, *graders, **more):
    project.write("data.csv", table(["cell"], *([one] for one in cells)))
    template = stimulus("s", *graders, prompt="{{cell}}", **more)
    project.write("eval.yaml", spec(template, dataset="data.csv", executor=shell(command)))
    trials = list(project.evaluate("eval.yaml", quiet=True).trials())
    assert len(trials) == len(cells)
    return [tuple(one.passed for one in trial.grade.details) for trial in trials]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r").rstrip(), {}),
        ("\n" + CLEAN.replace("Paulo\n", "Paulo\n\n,\n"), {}),
        (CLEAN.replace("question,answer", " Question , ANSWER ,"), {}),
        (CLEAN.replace("Where?,São Paulo", " Where? , São Paulo "), {}),
        (CLEAN.replace(",", ";").replace("One;", "One,"), {}),
        ("sep=|\n" + CLEAN.replace(",", "|").replace("One|", "One,"), {}),
        (CLEAN.replace(",", "\t").replace("One\t", "One,"), {"name": "data.tsv"}),
        (CLEAN.replace(",", ":").replace("One:", "One,"), {"delimiter": ":"}),
        ("A title\n\n" + CLEAN, {"header_line": 3}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252", "name": "data.txt", "format": "csv"}),
        (
            "\ufeff" + "\r\n\r\n".join(json.dumps({"answer": a, "question": q}) for q, a in PAIRS),
            {"name": "data.JSONL"},
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(project, data, options):
    assert pairs(load(project, data, **options)) == PAIRS


def test_quotes_keep_spaces_or_can_be_plain_characters(project):
    assert pairs(load(project, 'question,answer\n"  a ", b \n')) == [("  a ", "b")]
    data = 'question\tanswer\n"Hi," he said\t"x"\n'
    assert pairs(load(project, data, name="data.tsv", quotes=False)) == [('"Hi," he said', '"x"')]


def test_cells_stay_text(project):
    wanted = [(one, one) for one in ODD]
    data = table(["question", "answer"], *wanted)
    assert pairs(load(project, data, params={"x": "filled"})) == wanted


def test_json_values_stay_as_written(project):
    data = '{"q": {"text": 1.50}, "answer": 1e3}\n{"q": {"text": true}, "answer": 12345678901234567890}'
    template = stimulus("s", says("{{answer}}"), prompt="{{q.text}}")
    loaded = load(project, data, template, name="data.jsonl")
    assert pairs(loaded) == [("1.50", "1e3"), ("true", "12345678901234567890")]


def test_a_cell_matches_only_itself_in_a_regex_a_shell_line_and_a_glob(project):
    graders = (
        grader("output-matches", pattern="^{{cell}}$"),
        grader("run-command", command='test "$(cat said)" = {{cell}} && test ! -e hit'),
        grader("file-exists", path="d/{{cell}}"),
    )
    setup = {"agent_environment": {"commands": ["printf %s {{cell}} > given; mkdir d"]}}
    right = 'tee said; cmp given said && touch "d/$TRIALRUN_PROMPT"'
    assert set(verdicts(project, ODD, right, *graders, **setup)) == {(True, True, True)}
    wrong = "echo a | tee said; touch d/a d/x d/ab"
    assert set(verdicts(project, ODD, wrong, *graders, **setup)) == {(False, False, False)}


@given(st.text(min_size=1), st.text())
def test_an_escaped_cell_is_found_as_plain_text_is(cell, other):
    pattern = Pattern(ESCAPES["regex"](cell))
    assert find(pattern.source, pattern.flags, other + cell)
    assert bool(find(pattern.source, pattern.flags, other)) == (cell in other)


def test_filters_names_and_fixed_stimuli(project):
    template = stimulus(
        "{{id}}",
        grader("output-matches", pattern="{{regex | raw}}"),
        grader("turn-count", max="{{turns|number}}"),
        grader("tool-calls", required=[{"kind": "{{kind}}", "command": "{{regex}}"}]),
        prompt="Go{{hint | optional}} {{{{id}}",
        tags={"id": "{{id}}"},
    )
    data = "id,regex,turns,hint,kind\n007,a+,3,,shell\n"
    made, fixed, numbered = load(
        project, data, template, stimulus("fixed"), stimulus("n", prompt="{{id}}")
    ).spec.stimuli
    assert (made.name, made.prompt, made.tags) == ("007", "Go {{id}}", {"id": "007"})
    assert [dict(one.config) for one in made.graders] == [
        {"pattern": "a+"},
        {"max": 3},
        {"required": [{"kind": "shell", "command": "a\\+"}]},
    ]
    assert (fixed.name, numbered.name) == ("fixed", "n-1")


def test_params_fill_the_template_and_never_a_cell(project):
    template = stimulus("s", says("{{answer}}"), prompt="${TONE}: {{question}} $${KEPT}")
    loaded = load(project, "question,answer\n${TONE},a\n", template, params={"TONE": "Kindly"})
    assert pairs(loaded) == [("Kindly: ${TONE} ${KEPT}", "a")]
    assert "param TONE has no value" in refusal(project, CLEAN, template)
    project.write("eval.params.yaml", {"params": {"TONE": ["a", "b"]}})
    assert "cannot be a list" in refusal(project, CLEAN, template)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("data.csv", "question,answer\nq,a\nq,\n"),
        ("data.csv", 'question,answer\nq,a\nq," "\n'),
        ("data.tsv", "question\tanswer\nq\ta\nq\t\N{NO-BREAK SPACE}\n"),
        *(
            ("data.jsonl", '{"question": "q", "answer": "a"}\n\n{"question": "q"' + end)
            for end in ("}", ', "answer": null}', ', "answer": ""}')
        ),
    ],
)
def test_an_empty_expected_cell_is_refused(project, name, data):
    assert refusal(project, data, name=name).startswith(f'{name}:3: "answer" is empty')


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("d.csv", "", "d.csv: it has no rows"),
        ("d.csv", "question,answer\nOne, two,3\n", "d.csv:2: this row has 3 cells"),
        ("d.csv", "question,answer\nq\n", "d.csv:2: this row has 1 cells"),
        ("d.csv", 'question,answer\nq,a\n"q,a\nq,a\n', "d.csv:3: unexpected end of data"),
        ("d.csv", "Title\n" + CLEAN, "if that is a title, set dataset.header_line"),
        ("d.csv", CLEAN + CLEAN, "d.csv:5: the header is repeated"),
        ("d.csv", "answer,question,answer\n1,2,3\n", 'd.csv:1: 2 columns are named "answer"'),
        ("d.csv", "question,answers\nq,a\n", 'no column "answer"; did you mean "answers"?'),
        ("d.csv", CLEAN.encode("cp1252"), "d.csv:2: this is not utf-8 text"),
        ("d.xlsx", b"PK\3\4", "d.xlsx: save it as .csv"),
        ("d.jsonl", '[{"question": "q"}]', "d.jsonl:1: it is not an object"),
        ("d.jsonl", '{"answer": 1, "answer": 2}', 'd.jsonl:1: "answer" is given twice'),
        ("d.jsonl", '{"question": "q", "answer": []}', 'd.jsonl:1: "answer" is empty'),
        ("d.jsonl", '{"question": "\\ud800"}', "d.jsonl:1: it holds half of a surrogate"),
        ("d.jsonl", "[" * 100_000, "write one JSON object on each line"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_data_is_refused_with_its_place(project, name, data, message):
    assert message in refusal(project, data, name=name)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (stimulus("s", says("{{answer | optional}}")), "could pass any answer"),
        (stimulus("s", says("{{answer | upper}}")), "use one of the filters"),
        (stimulus("s", says("{{answer}")), "is not closed"),
        (stimulus("s", grader("{{answer}}")), "cannot choose the grader"),
        (stimulus("s", grader("run-command", command='echo "{{answer}}"')), "outside quotes"),
        (stimulus("s", grader("run-command", command="cat <<E\n{{answer}}\nE")), "outside quotes"),
        (stimulus("s", grader("turn-count", max="{{answer|number}}")), 'csv:2: "answer" is "São'),
        (stimulus("s", tags={"{{answer}}": "a"}), "cannot be a key"),
        (stimulus("s"), "no stimulus uses a column"),
    ],
)
def test_a_bad_template_is_refused(project, template, message):
    assert message in refusal(project, CLEAN, template)


def test_other_mistakes_around_the_template(project):
    assert "only under stimuli" in refusal(project, CLEAN, root={"graders": [says("{{Answer}}")]})
    assert "dataset.delimeter: unknown key" in refusal(project, CLEAN, delimeter=";")
    assert "nowhere.csv: cannot read it" in refusal(project, CLEAN, path="nowhere.csv")
    for encoding in ("latin-99", "hex"):
        assert "is unknown" in refusal(project, CLEAN, encoding=encoding)
    twice = refusal(project, "id\na\nb\na\n", stimulus("{{id}}"))
    assert twice.startswith('data.csv:4: line 2 also makes a stimulus named "a"')


def test_lint_names_the_row_and_column_and_a_templates_mistake_once(project):
    graders = grader("output-matches", pattern="{{r|raw}}"), grader("file-exists", pth="{{r}}")
    load(project, "r\na\n(\nb\n", stimulus("s", *graders))
    typo, regex, total = project.cli("lint", "-e", "eval.yaml").stdout.splitlines()[-3:]
    assert regex.startswith('data.csv:3: error: "r" (used at ')
    assert ('did you mean "path"' in typo, "2 errors" in total) == (True, True)


def test_limits(project):
    many = "question,answer\n" + "q,a\n" * (rows.MAX_ROWS + 1)
    assert "over the limit of 100,000 rows" in refusal(project, many)
    assert "over the limit of 32 MiB" in refusal(project, b"a" * ((32 << 20) + 1))
    big = "question,answer\n" + "q" * (1 << 20) + ",a\n"
    assert len(pairs(load(project, big))[0][0]) == 1 << 20
    assert "pass 128 MiB" in refusal(project, big, stimulus("s", prompt="{{question}}" * 129))


def from_row(project, row, *graders, **keys):
    loaded = load(project, json.dumps(row), stimulus("s", *graders, **keys), name="d.jsonl")
    assert loaded.diagnostics == []
    return loaded.spec.stimuli[0]


@pytest.mark.parametrize(
    "turns",
    [
        "{{turns}}",
        ["{{turns.0}}", "{{Turns.1}}"],
        ["{{turns[0]}}", "{{turns[-1]}}"],
        ["{{chat.messages[0].text}}", "{{rest}}", "{{none | optional}}"],
        "{{written | list}}",
        ["{{written.0}}", "{{written.1}}"],
    ],
)
def test_a_list_cell_gives_turns(project, turns):
    row = {"turns": ["{{a}}", 7], "rest": [7], "none": [], "written": '["{{a}}", 7]'}
    row["chat"] = {"messages": [{"text": "{{a}}"}]}
    assert from_row(project, row, turns=turns).turns == ("{{a}}", "7")


def test_a_list_of_accepted_answers(project):
    rows = [{"say": say, "ok": ["a.c", 42]} for say in ("a.c", "42", "abc", "A.C")]
    project.write("d.jsonl", "\n".join(map(json.dumps, rows)))
    checks = [
        says("{{ok}}"),
        grader("transcript-not-contains", substring="{{ok}}"),
        grader("output-matches", pattern="^{{ok}}$"),
        grader("output-matches", pattern="{{ok | raw}}"),
    ]
    task = stimulus("s", *checks, prompt="{{say}}")
    project.write("eval.yaml", spec(task, dataset="d.jsonl", executor=shell("cat")))
    trials = list(project.evaluate("eval.yaml", quiet=True).trials())
    found = sorted(
        (t.trajectory.output, [int(one.passed) for one in t.grade.details]) for t in trials
    )
    assert found == [
        ("42", [1, 0, 1, 1]),
        ("A.C", [1, 0, 0, 0]),
        ("a.c", [1, 0, 1, 1]),
        ("abc", [0, 1, 0, 1]),
    ]
    assert "'a.c' or '42'" in trials[0].grade.details[0].evidence


def test_texts_in_lists_and_objects_are_escaped_where_they_land(project):
    row = {"tools": ["a.b"], "run": ["x; y"], "facts": [{"when": "a?", "say": "b?"}]}
    made = from_row(
        project,
        row,
        grader("tool-calls", required="{{tools}}", disallowed=[{"name": "{{tools}}"}]),
        user={"replies": "{{facts}}"},
        agent_environment={"commands": "{{run}}"},
    )
    assert made.graders[0].config == {"required": [r"a\.b"], "disallowed": [{"name": r"(?:a\.b)"}]}
    assert [(one.when, one.say) for one in made.user.replies] == [(r"a\?", "b?")]
    assert made.environment.commands == ("'x; y'",)


def test_a_list_or_an_object_as_text(project):
    row = '{"o": {"n": 1.50, "s": "é\\"", "t": [true, null]}, "l": ["a", 2]}'
    task = stimulus(prompt="{{o | json}}\n{{l | lines}}{{l.5 | optional}}")
    [made] = load(project, row, task, name="d.jsonl").spec.stimuli
    assert made.prompt == '{"n": 1.50, "s": "é\\"", "t": [true, null]}\na\n2'


@pytest.mark.parametrize(
    ("cell", "keys", "words"),
    [
        (["a"], {"prompt": "Say {{c}}"}, '"c" is a list or an object, so it must be the whole'),
        (["a"], {"prompt": "{{c.1}}"}, '"c.1" is not in this row'),
        ("a, b", {"turns": "{{c | list}}"}, '"c" is no list'),
        ([], {"turns": "{{c}}"}, '"c" is empty'),
        (["a", " "], {"stop_when": {"message": "{{c}}"}}, '"c" has an empty item'),
        ([["a"]], {"stop_when": {"message": "{{c}}"}}, '"c" holds a list or an object'),
        ([{"type": "completed"}], {"graders": "{{c}}"}, '"c" is or holds an object'),
        ({"commands": ["true"]}, {"agent_environment": "{{c}}"}, '"c" is or holds an object'),
    ],
)
def test_a_list_that_does_not_fit_names_its_row(project, cell, keys, words):
    task = {**stimulus(), **keys}
    assert f"d.jsonl:1: {words}" in refusal(project, json.dumps({"c": cell}), task, name="d.jsonl")


def test_a_bad_item_points_at_its_row(project):
    task = stimulus(turns="{{c}}")
    [problem] = load(project, '\n{"c": ["a", ["b"]]}', task, name="d.jsonl").diagnostics
    assert "d.jsonl:2" in str(problem) and '"c"' in str(problem)
