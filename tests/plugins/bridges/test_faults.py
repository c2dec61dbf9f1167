import signal

import pytest

from support.cli import started
from support.javascript import executor_js, grader_js, plugin
from support.specs import grader, is_running, only_trial, records, run, spec, stimulus, wait_for

pytestmark = pytest.mark.real

TALLY = """export function registerReporters(registry) {
  const seen = [];
  registry.register({
    onTrialResult({ item }) { seen.push(item.stimulus.name); console.log(`saw ${item.stimulus.name}`); note(`told-${item.stimulus.name}`); },
    onRunComplete(summary) {
      const graded = summary.evals[0].stimuli.filter((one) => one.results[0].grade?.passed);
      process.stdout.write(`all: ${seen.sort()}; passed: ${graded.length}\\n`);
    },
  });
}
"""


def stimuli(*names, graders=()):
    return [stimulus(name, *graders) for name in names]


def by_name(result):
    return {record["stimulus"]: record for record in records(result.run_dir)}


def test_all_roles_share_one_process_and_calls_overlap(project):
    agent = executor_js(
        "count++; while (count < 3) await sleep(1);", "shutdown() { note('shut'); },"
    )
    check = grader_js("return { passed: count === 3 };")
    document = spec(*stimuli("a", "b", "c", graders=[grader("js")]), executor="js")
    result = run(project, document, workers=3, **plugin(project, "let count = 0;", agent, check))
    assert [trial.passed for trial in result.trials()] == [True] * 3
    assert (project.path / "shut").read_text() == "\n"


def test_nothing_printed_reaches_the_channel(project):
    body = """console.log('["result", 2, null]'); process.stdout.write("no newline");
    fs.writeSync(1, Buffer.from([255, 0, 10])); execSync("echo child; cat", { stdio: "inherit" });
    process.stdout.end(); return { passed: true, evidence: "whole" };"""
    result = run(project, spec(stimulus("s", grader("js"))), **plugin(project, grader_js(body)))
    assert only_trial(result).grade.details[0].evidence == "whole"


def test_a_throw_or_a_bad_result_costs_only_its_own_grade(project):
    cases = {
        "throw": ("throw new Error('own fault');", "plugin.mjs:"),
        "timer": ("setTimeout(() => { throw new Error('late'); }); await sleep(1e6);", "late"),
        "promise": ("Promise.reject(new Error('lost')); await sleep(1e6);", "lost"),
        "nothing": ("return;", "returned nothing"),
        "five": ("return { passed: true, score: 5 };", "bad score"),
        "nan": ("return { passed: true, score: NaN };", "bad score"),
        "deep": ("return JSON.parse('['.repeat(1500) + ']'.repeat(1500));", ""),
        "cause": ("throw new Error('outer', { cause: new Error('inner') });", "by Error: inner"),
        "word": ("return { passed: 'no' };", "bad passed"),
    }
    body = "".join(f"if (stimulus.name === '{name}') {{ {one[0]} }}" for name, one in cases.items())
    options = plugin(
        project,
        "note('started');",
        grader_js(f"{body} return {{ passed: true, details: [{{ passed: true, score: 4 }}] }};"),
    )
    found = by_name(run(project, spec(*stimuli(*cases, "fine", graders=[grader("js")])), **options))
    assert found.pop("fine")["passed"] and (project.path / "started").read_text() == "\n"
    for name, (_, message) in cases.items():
        [detail] = found[name]["gradeResult"]["details"]
        assert detail["status"] == "error" and message in detail["evidence"]


@pytest.mark.parametrize(
    "fault", ["process.exit(0);", "process.kill(process.pid, 'SIGKILL');", "for (;;);"]
)
def test_the_run_and_a_reporters_totals_outlive_a_crash_or_hang(project, capsys, fault):
    body = f"if (stimulus.name === 'bad') {{ await until('told-a'); {fault} }} return {{ passed: true }};"
    document = spec(*stimuli("a", "bad", "c", graders=[grader("js")]))
    document["scoring"] = {"timeout": "5s" if "for" in fault else "60s"}
    result = run(project, document, workers=1, **plugin(project, grader_js(body), TALLY))
    assert [trial.passed for trial in result.trials()] == [True, False, True]
    assert capsys.readouterr().out == "saw a\nsaw bad\nsaw c\nall: a,bad,c; passed: 2\n"


def test_those_that_a_crash_takes_with_it_run_again(project):
    agent = executor_js("""if (stimulus.name === "bad") {
      await until("acting"); await until("grading"); note("crashed"); process.exit(1);
    }
    if (stimulus.name === "acts") { note("acting"); if (!noted("crashed")) await sleep(1e6); }""")
    check = grader_js(
        "note('grading'); if (!noted('crashed')) await sleep(1e6); return { passed: true };"
    )
    document = spec(*stimuli("bad", "acts", "grades", graders=[grader("js")]), executor="js")
    found = by_name(run(project, document, workers=3, **plugin(project, agent, check)))
    summary = {name: (one["passed"], one["attempts"]) for name, one in found.items()}
    assert summary == {"bad": (False, 1), "acts": (True, 2), "grades": (True, 1)}
    assert "process.exit(1)" in found["bad"]["error"] and "plugin.mjs:" in found["bad"]["error"]


def test_a_timeout_ends_its_processes_and_spares_a_shared_server(project):
    body = """if (stimulus.name === "slow") {
      globalThis.server = spawn("cat");
      server.stdin.write("hello");
      execSync("true");
      globalThis.agent = spawn("sh", ["-c", "sleep 300 & wait"], { detached: true });
      await sleep(1e6);
    }
    while (!agent.signalCode) await sleep(1);
    trajectory.output = `${server.signalCode}`;"""
    slow = stimulus("slow", constraints={"max_duration": "2s"})
    document = spec(slow, stimulus("then"), executor="js")
    found = by_name(run(project, document, workers=1, **plugin(project, executor_js(body))))
    assert (found["slow"]["blame"], found["then"].get("error")) == ("timeout", None)
    assert found["then"]["trajectory"]["output"] == "null"


def test_a_graders_signal_is_aborted_at_its_time_limit(project):
    body = (
        "signal.addEventListener('abort', () => note('aborted', rest.timeoutMs)); await sleep(1e6);"
    )
    document = {**spec(stimulus("s", grader("js"))), "scoring": {"timeout": "200ms"}}
    trial = only_trial(run(project, document, **plugin(project, grader_js(body))))
    assert trial.grade.errored and (project.path / "aborted").read_text() == "200\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("wait", ["await sleep(1e6);", "for (;;);"])
def test_no_process_outlives_a_stopped_run(project, number, wait):
    plugin(
        project,
        executor_js(f"note('pids', `${{process.pid}} ${{spawn('sleep', ['300']).pid}}`); {wait}"),
    )
    project.write("eval.yaml", spec(executor="js"))
    pids = project.path / "pids"
    with started(
        project, "eval", "-e", "eval.yaml", "--executor-plugin", "./plugin.mjs"
    ) as process:
        wait_for(lambda: pids.exists() and pids.read_text())
        process.send_signal(number)
        assert process.wait() in (130, -9)
        wait_for(lambda: not any(map(is_running, pids.read_text().split())))
