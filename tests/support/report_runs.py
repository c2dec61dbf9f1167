"""Run folders written by hand, so that a test can shape or damage any part of one."""

import json
from html.parser import HTMLParser

from trialrun.reports import execute_report
from trialrun_core.report import (
    Page,
    PageContent,
    ReportPlan,
    Route,
    define_calculation,
    define_report,
)

FOLDER = "2026-01-02T03-04-05-678Z"
PATCH = """\
diff --git a/calc.py b/calc.py
index 1111111..2222222 100644
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a * b
"""
SPEC = """\
name: demo
stimuli:
  - name: add
    prompt: Fix add
    graders:
      - type: output-contains
        config: {substring: fixed}
  - name: sub
    prompt: Fix sub
"""


def event(kind, second=0, **data):
    return {"type": kind, "data": data, "timestamp": f"2026-01-02T03:04:{10 + second:02}.000Z"}


def trial(stimulus="add", index=0, passed=True, *, model=None, variant="main", spec="demo", **more):
    """A line of results.jsonl. `more` replaces its keys; `facts` and `patch` go to its folder."""
    grader = {
        "name": "says-fixed",
        "passed": passed,
        "score": float(passed),
        "evidence": "it says so" if passed else "the output lacks it",
        "wanted": "fixed",
        "found": "fixed" if passed else "gave up",
        "location": {"file": f"/specs/{spec}.yaml", "line": 6},
    }
    folder = f"{spec}/{variant}/{stimulus}/{model or 'default-model'}/{index}"
    used = {"inputTokens": 90, "outputTokens": 10, "totalTokens": 100, "callCount": 1}
    return {
        "type": "trial-result",
        "runId": "run-1",
        "itemId": f"/specs/{spec}.yaml::{variant}::{model or '_'}::{stimulus}::trial-{index}",
        "evalName": spec,
        "evalFilePath": f"/specs/{spec}.yaml",
        "variant": variant,
        **({"model": model} if model else {}),
        "stimulus": stimulus,
        "trialIndex": index,
        "status": "success",
        "passed": passed,
        "durationMs": 5000,
        "trialDir": folder,
        "timings": {"setup": 500, "agent": 4000, "grading": 500},
        "commands": [{"phase": "setup", "command": "make", "exitCode": 0, "durationMs": 400}],
        "gradeResult": {"passed": passed, "score": float(passed), "details": [grader]},
        "trajectory": {
            "stimulus": {"name": stimulus, "prompt": f"Fix {stimulus}"},
            "events": [
                event("user_message", content=f"Fix {stimulus}"),
                event("tool_call", 1, toolName="bash", toolCallId="c", arguments={"command": "ls"}),
                event("tool_result", 3, toolName="bash", toolCallId="c", result="calc.py"),
                event("assistant_message", 4, content=grader["found"]),
            ],
            "metrics": {"tokenUsage": used | {"costUsd": 0.25}},
            "output": grader["found"],
            "metadata": {"executor": "command"},
            "diffPath": f"{folder}/workspace.patch",
        },
        **more,
    }


def errored(stimulus="add", index=0, blame="agent", **more):
    fields = {"status": "error", "error": "it crashed", "gradeResult": None, "trajectory": None}
    return trial(stimulus, index, False, blame=blame, **fields | more)


def fact(value):
    return {"observedAt": "2026-01-02T03:04:06.000Z", "value": value}


def write_run(root, trials, *, unrun=(), name=FOLDER, status="completed", facts=None):
    """`unrun` trials are planned, but get no line."""
    folder = root / name
    (folder / "sources").mkdir(parents=True)
    (folder / "sources/eval.yaml").write_text(SPEC)
    evals, slots = {}, []
    for one in (*trials, *unrun):
        scope = {key: one.get(key) for key in ("evalName", "evalFilePath", "variant", "model")}
        counts = {"plannedStimulusCount": 1, "inputStimulusCount": 1}
        key = tuple(scope.values())
        evals.setdefault(key, scope | counts | {"source": "sources/eval.yaml"})
        place = {"stimulus": one["stimulus"], "trialIndex": one["trialIndex"]}
        slots.append({"id": one["itemId"], "eval": list(evals).index(key), **place})
    manifest = {
        "runId": f"id-of-{name}",
        "trialrunVersion": "0.1.0",
        "startedAt": "2026-01-02T03:04:05.678Z",
        "status": status,
        "invocation": {"argv": ["trialrun", "eval"]},
        "evals": list(evals.values()),
        "slots": slots,
    }
    (folder / "run.json").write_text(json.dumps(manifest))
    if facts:
        (folder / "facts.json").write_text(json.dumps(facts))
    with (folder / "results.jsonl").open("w") as lines:
        for one in map(dict, trials):
            home = folder / one["trialDir"]
            home.mkdir(parents=True)
            (home / "workspace.patch").write_text(one.pop("patch", PATCH))
            if "facts" in one:
                (home / "facts.json").write_text(json.dumps(one.pop("facts")))
            lines.write(json.dumps(one) + "\n")
    return folder


def edit_line(folder, index, change):
    """`change` takes the line's text and returns its replacement."""
    file = folder / "results.jsonl"
    lines = file.read_text().splitlines()
    lines[index] = change(lines[index])
    file.write_text("\n".join(lines) + "\n")


def damage_usage(folder, index=0):
    def change(line):
        document = json.loads(line)
        document["trajectory"]["metrics"]["tokenUsage"]["inputTokens"] = "lots"
        return json.dumps(document)

    edit_line(folder, index, change)


def page(body=lambda input: "hello", id="page", route=None, **declared):
    """A page whose body is what `body(input)` returns."""
    return Page(
        id=id,
        route=Route(route or ("/" if id == "page" else f"/{id}")),
        title=id,
        render=lambda input: PageContent(id, body(input), f"text of {id}"),
        **declared,
    )


def calculation(evaluate, inputs, completeness="allow_partial", id="total", **more):
    return define_calculation(id, inputs, completeness, evaluate, **more)


def execute(folders, *pages, calculations=(), downloads=(), plan=None, **options):
    fixed = ReportPlan(calculations=calculations, pages=pages, downloads=downloads)
    report = define_report("test", plan or (lambda scope: fixed))
    return execute_report(report, folders if isinstance(folders, list) else [folders], **options)


def body_of(execution, index=0):
    result = execution.pages[index]
    assert result.state == "success", result.issues
    return execution.content(result).body


def reads(folder, requirement):
    """The read of each included slot, as a page gets it."""
    found = []

    def collect(input):
        found.extend(input.read_attempt(s, requirement) for s in input.report.sample.included)

    with execute(folder, page(collect, inputs=[requirement])) as execution:
        body_of(execution)
    return found


class Html(HTMLParser):
    """A page's text, and each tag with its attributes."""

    def __init__(self, source):
        super().__init__()
        self.tags, self._parts = [], []
        self.feed(source.decode() if isinstance(source, bytes) else source)
        self.text = " ".join(" ".join(self._parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._parts.append(data)

    def all(self, tag):
        return [attributes for name, attributes in self.tags if name == tag]

    @property
    def addresses(self):
        return [one[key] for _, one in self.tags for key in ("href", "src") if key in one]
