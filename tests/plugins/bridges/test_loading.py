import os
import re
import runpy
from pathlib import Path

import psutil
import pytest

from support.javascript import executor_js, grader_js, plugin
from support.specs import grader, only_trial, records, run, says, spec, stimulus
from trialrun.inputs.plugins import new_plugins
from trialrun_core import PluginError
from trialrun_core.loader import kinds

PAGE = (Path(__file__).parents[3] / "docs/javascript.md").read_text()
GRADED = spec(stimulus("s", grader("js")))
real = pytest.mark.real


@pytest.fixture
def plugins():
    made = new_plugins()
    yield made
    made.close()


def write_examples(project):
    for name, text in re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE, re.M | re.S):
        project.write(name, text)


def test_the_manuals_bridge_loads_a_script(project, plugins):
    write_examples(project)
    project.write("tidy.sh", "true")
    plugins.add(kinds.BRIDGE, runpy.run_path(str(project.path / "shell_bridge.py"))["Shell"]())
    plugins.load(kinds.GRADER, "./tidy.sh", project.path)
    assert plugins.get(kinds.GRADER, "tidy").path == project.path / "tidy.sh"


@pytest.mark.parametrize(
    ("node", "message"), [(None, "there is no node on PATH"), ("v18.19.0", "node is v18.19.0")]
)
def test_planning_says_that_node_is_missing_or_old(project, monkeypatch, node, message):
    if node:
        project.write("bin/node", f"#!/bin/sh\necho {node}\n")
    monkeypatch.setenv("PATH", str(project.path / "bin"))
    with pytest.raises(PluginError, match=f"{message}; install Node.js 20"):
        run(project, GRADED, **plugin(project, grader_js()))
    assert not (project.path / "trialrun-results").exists()


def test_other_kinds_and_missing_packages_are_refused(project, plugins):
    project.write("place.mjs", "")
    with pytest.raises(PluginError, match="only executors, graders, reporters and eval providers"):
        plugins.load(kinds.BACKEND, "./place.mjs", project.path)
    with pytest.raises(PluginError, match="run npm install"):
        plugins.load(kinds.GRADER, "@acme/graders", project.path)


def test_a_run_without_javascript_does_not_import_the_bridge(project):
    project.write("eval.yaml", spec())
    done = project.cli("eval", "-e", "eval.yaml", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.exit_code == 0 and "trialrun_core" in done.stderr
    assert "trialrun_bridge" not in done.stderr


@real
def test_the_manuals_grader_works_and_no_process_is_left(project):
    write_examples(project)
    before = psutil.Process().children()
    result = project.evaluate("eval.yaml", grader_plugin="./brief.mjs", quiet=True)
    assert only_trial(result).grade.details[0].evidence == "It has 2 words."
    assert set(psutil.Process().children()) <= set(before)


@real
def test_every_form_of_specifier(project, plugins):
    def module(name):
        return f"{{ registerGraders(r) {{ r.register({{ metadata: {{ name: '{name}' }}, grade() {{}} }}) }} }}"

    esm = {"type": "module", "exports": {".": {"import": "./lib/a.js"}, "./more": "./lib/b.js"}}
    project.write("node_modules/@acme/evals/package.json", esm)
    project.write("node_modules/@acme/evals/lib/a.js", f"export default {module('scoped')}")
    project.write("node_modules/@acme/evals/lib/b.js", f"export default {module('part')}")
    project.write("node_modules/plain.js/package.json", {"main": "main"})
    project.write("node_modules/plain.js/main.js", f"module.exports = {module('plain')}")
    project.write("evals/old.cjs", f"module.exports = {module('old')}")
    project.write("evals/folder/index.mjs", f"await 0; export default {module('folder')}")
    project.write("evals/a b.mts", f"const n: number = 1; export default {module('typed')}")
    forms = "@acme/evals", "@acme/evals/more", "plain.js", "./old.cjs", "./folder", "./a b.mts"
    found = [plugins.load(kinds.GRADER, one, project.path / "evals")[0] for one in forms]
    names = [one.items[0].name for one in found]
    assert names == ["scoped", "part", "plain", "old", "folder", "typed"]
    plugins.load(kinds.GRADER, "./evals/folder/index.mjs", project.path)
    assert [one.code for one in plugins.notices] == ["duplicate-plugin"]


@real
def test_a_broken_plugin_says_why(project, plugins):
    for number, (source, message) in enumerate(
        [
            ("export const x = 1", "exports no function registerGraders"),
            ("export function registerGraders() {}", "registered nothing"),
            ("export const registerGraders = (r) => r.register({})", r"no metadata\.name"),
            ("import 'left-pad'", "left-pad.*run npm install"),
            ("\nthrow new Error('early')", r"(?s)early.*4\.mjs:2"),
            ("process.exit(3)", r"process\.exit\(3\)"),
            ("export const = ;", "SyntaxError"),
        ]
    ):
        project.write(f"{number}.mjs", source)
        with pytest.raises(PluginError, match=message):
            plugins.load(kinds.GRADER, f"./{number}.mjs", project.path)


@real
def test_local_imports_and_package_versions_count_as_its_code(project):
    project.write("node_modules/dep/package.json", {"version": "1.0.0"})
    project.write("node_modules/dep/index.js", "")
    project.write("lib/a.mjs", "export const later = () => import('./b.mjs');")
    project.write("lib/b.mjs", "// one")
    options = plugin(project, "import 'dep'; import './lib/a.mjs';", grader_js())

    def fingerprint():
        return only_trial(run(project, GRADED, **options)).grade.details[0].fingerprint

    seen = [fingerprint()]
    for name, text in [
        ("lib/unused.mjs", ""),
        ("lib/b.mjs", "// two"),
        ("node_modules/dep/package.json", {"version": "2.0.0"}),
    ]:
        project.write(name, text)
        seen.append(fingerprint())
    assert seen[0] == seen[1] and len(set(seen)) == 3


@real
def test_an_eval_provider_from_the_project_file(project):
    source = """export const registerEvalProviders = (registry) => registry.register({
      name: "lines", async provide({ path, tags }) {
        const stimuli = fs.readFileSync(path, "utf8").trim().split("\\n").map((name) => (
          { name, prompt: tags.area[0], tags: { area: "tea" } }));
        return [{ name: "made", defaults: { executor: "mock" }, stimuli }];
      } });"""
    plugin(project, source)
    settings = {
        "plugins": {"eval_provider": ["./plugin.mjs"]},
        "defaults": {"eval_provider": "lines"},
    }
    project.write(".vally.yaml", settings)
    project.write("tasks.txt", "one\ntwo\n")
    result = project.evaluate("tasks.txt", tag=["area=tea"], quiet=True)
    assert [trial.trajectory.output for trial in result.trials()] == ["tea", "tea"]


@real
@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
def test_a_sandbox_refuses_executors_and_graders(project, backend):
    options = plugin(project, executor_js("note('ran');"), grader_js("note('ran');"))
    project.write("eval.yaml", spec(stimulus("s", grader("js")), executor="js"))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    done = project.cli("eval", "-e", "eval.yaml", "--backend", backend, "--dry-run", *flags)
    assert done.exit_code == 1 and not (project.path / "ran").exists()
    assert 'cannot run executor "js"' in done.output and 'cannot run grader "js"' in done.output


@real
def test_one_node_grades_a_whole_stream_and_stdout_stays_records(project):
    first = run(project, spec(stimulus("s", says("hello"), runs=70)))
    body = "console.log('noise'); return { passed: true, evidence: String(process.pid) };"
    plugin(project, grader_js(body))
    project.write("eval.yaml", GRADED)
    flags = "-e", "eval.yaml", "--grader-plugin", "./plugin.mjs", "--output", "jsonl"
    done = project.cli("grade", *flags, stdin=(first.run_dir / "results.jsonl").read_bytes())
    project.write("again/results.jsonl", done.stdout)
    grades = [one["gradeResult"] for one in records(project.path / "again")]
    assert len(grades) == done.stderr.count("noise") == 70
    assert len({one["details"][0]["evidence"] for one in grades}) == 1

    plugin(project, grader_js("return { passed: !fs.existsSync(`${trajectory.workDir}/x`) };"))
    done = project.cli("grade", *flags, stdin=(first.run_dir / "results.jsonl").read_bytes())
    assert done.exit_code == 1 and "workspace is gone" in done.stdout


@real
def test_a_dask_worker_gets_the_code_and_its_packages(project, tmp_path):
    from support.cluster import Cluster

    project.write("package.json", {"type": "module"})
    project.write("node_modules/a/package.json", {"dependencies": {"b": "1"}})
    project.write("node_modules/a/index.js", "exports.word = require('b');")
    project.write("node_modules/b/package.json", {})
    project.write("node_modules/b/index.js", "module.exports = 'shipped';")
    project.write("lib/word.js", "export { word } from 'a';")
    agent = executor_js("trajectory.output = `${word} ${process.env.WORKER} ${process.pid}`;")
    check = grader_js("return { passed: trajectory.output.endsWith(` ${process.pid}`) };")
    options = plugin(project, "import { word } from './lib/word.js';", agent, check)
    document = spec(stimulus("s", grader("js"), says("shipped far"), runs=4), executor="js")
    with Cluster(tmp_path / "cluster", os.fspath(project.path)) as cluster:
        cluster.add_worker("far")
        cluster.wait_for_workers("far")
        arguments = [f"address={cluster.address}"]
        result = run(project, document, backend="dask", backend_args=arguments, **options)
    assert [trial.passed for trial in result.trials()] == [True] * 4
    assert len({trial.trajectory.output for trial in result.trials()}) == 1
