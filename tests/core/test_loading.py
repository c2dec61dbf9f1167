"""How plugins load. The numbers are those of docs/plugins.md."""

import sys

import pytest

from support.installing import install
from support.specs import only_trial, run, spec, stimulus
from trialrun.inputs.plugins import new_plugins
from trialrun_core import PluginError
from trialrun_core.loader.kinds import GRADER, REPORTER


def grader_source(name="mine", evidence="'ok'", top="", register="def"):
    return f"""
from trialrun_core import GraderResult
{top}
class Mine:
    name = "{name}"
    def grade(self, ctx):
        return GraderResult(passed=True, evidence={evidence})
{register} register_graders(registry):
    registry.register(Mine())
"""


REPORTER_SOURCE = """
class Loud:
    def on_trial_result(self, event): pass
    def on_run_complete(self, summary, artifacts): print("loud reporter")
def register_reporters(registry):
    registry.register(Loud())
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    return folder


def evidence_of(result):
    return [detail.evidence for detail in only_trial(result).grade.details]


@pytest.mark.parametrize("specifier", ["mine", "acme-checks", "Acme_Checks", "acme_checks"])
def test_11_a_specifier_is_an_entry_point_a_distribution_or_a_module(site, specifier):
    install(site, "acme-checks", "graders", ["mine"], grader_source())
    [loaded] = new_plugins().load(GRADER, specifier, site / "elsewhere")
    assert [item.name for item in loaded.items] == ["mine"]


@pytest.mark.parametrize("specifier", ["./one.py", "one.py", "./pack", "pack", "pack/__init__.py"])
def test_11_or_a_path_to_a_file_or_a_package(project, specifier):
    project.write("one.py", grader_source())
    project.write("pack/__init__.py", grader_source(top="from . import inner"))
    project.write("pack/inner.py", "")
    [loaded] = new_plugins().load(GRADER, specifier, project.path)
    assert loaded.items[0].name == "mine"


def test_12_paths_resolve_from_the_file_that_is_being_run(project, tmp_path):
    project.write(".trialrun.yaml", {"plugins": {"grader": ["./tools/listed.py"]}})
    project.write("tools/listed.py", grader_source("listed"))
    project.write("evals/flagged.py", grader_source("flagged"))
    graded = stimulus("s", {"type": "listed"}, {"type": "flagged"}, tags={"a": "b"})
    path = project.write("evals/eval.yaml", spec(graded))

    found = project.cli("eval", "-e", path, "--grader-plugin", "./flagged.py", cwd=tmp_path)
    assert found.exit_code == 0, found.output
    by_work_dir = ("--tag", "a=b", "--work-dir", path.parent, "--grader-plugin", "./flagged.py")
    assert project.cli("eval", *by_work_dir, cwd=tmp_path).exit_code == 0
    missed = project.cli("eval", "-e", path, "--grader-plugin", "./absent.py", cwd=tmp_path)
    assert missed.exit_code == 1
    assert str(project.path / "evals/absent.py") in missed.stderr


def test_13_namesakes_do_not_clash_and_each_has_its_own_neighbours(project):
    for name, register in (("a", "def"), ("b", "async def")):
        project.write(f"{name}/helpers.py", f"WORD = '{name}'")
        project.write(
            f"{name}/check.py", grader_source(name, "helpers.WORD", "import helpers", register)
        )
    document = spec(stimulus("s", {"type": "a"}, {"type": "b"}))
    assert evidence_of(run(project, document, grader_plugin=["a/check.py", "b/check.py"])) == [
        "a",
        "b",
    ]


def test_13_a_plugin_registers_all_of_its_items_or_none(project):
    project.write("half.py", grader_source() + "    registry.register(object())\n")
    plugins = new_plugins()
    with pytest.raises(PluginError, match="needs a name"):
        plugins.load(GRADER, "./half.py", project.path)
    assert "mine" not in plugins.names(GRADER)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("register_reporters", "register_reporter", r"no function register_reporters\(registry\)"),
        (
            "on_run_complete",
            "on_run_completed",
            'lacks the method on_run_complete.*rename "on_run_completed"',
        ),
        ("self, event", "self", r"cannot be called as on_trial_result\(event\)"),
        ("summary, artifacts", "summary", "cannot be called as on_run_complete"),
        ("Loud())", "Loud)", "register an instance"),
        ("class Loud", "import absent_module\nclass Loud", r"absent_module.*bad\.py:2"),
        ("class Loud", "raise SystemExit\nclass Loud", "SystemExit"),
        ("class Loud", "TRIALRUN_CONTRACT = 99\nclass Loud", "contract 99.*upgrade Trialrun"),
    ],
)
def test_14_a_faulty_plugin_fails_before_any_trial(project, old, new, message):
    project.write("bad.py", REPORTER_SOURCE.replace(old, new))
    with pytest.raises(PluginError, match=f'"./bad.py".*{message}'):
        run(project, spec(), reporter_plugin="./bad.py")
    assert not (project.path / "trialrun-results").exists()


def test_14_a_near_miss_of_an_optional_method_warns(project):
    typo = "class Loud:\n    def on_trial_started(self, item): pass\n    def on_disk(self): pass"
    project.write("typo.py", REPORTER_SOURCE.replace("class Loud:", typo))
    plugins = new_plugins()
    plugins.load(REPORTER, "./typo.py", project.path)
    [notice] = plugins.notices
    assert 'on_trial_started is never called; did you mean "on_trial_start"?' in notice.message


def test_15_one_plugin_under_any_spelling_loads_once(project, site):
    file = install(site, "acme-loud", "reporters", ["loud"], REPORTER_SOURCE)
    (project.path / "link.py").symlink_to(file)
    project.write("eval.yaml", spec())
    flags = [
        f"--reporter-plugin={one}" for one in ("loud", "acme-loud", "acme_loud", file, "./link.py")
    ]
    done = project.cli("eval", "-e", "eval.yaml", *flags, env={"PYTHONPATH": str(site)})
    assert done.stdout.count("loud reporter") == 1
    assert done.stderr.count("it loads once") == 4


def test_16_two_claims_to_a_name_are_an_error_that_names_both(project, site):
    install(site, "acme-one", "graders", ["mine"], grader_source())
    install(site, "acme-two", "graders", ["mine"], grader_source())
    with pytest.raises(PluginError, match="acme-one and acme-two"):
        new_plugins().get(GRADER, "mine")
    assert "acme_one" not in sys.modules

    project.write("a.py", grader_source("local"))
    project.write("b.py", grader_source("local"))
    with pytest.raises(PluginError, match=r'"./a.py" and "./b.py"'):
        run(project, spec(), grader_plugin=["./a.py", "./b.py"])


def test_16_a_local_path_overrides_an_installed_plugin(project, capfd):
    project.write("mine.py", grader_source("completed", "'overridden'"))
    result = run(
        project, spec(stimulus("s", {"type": "completed"})), grader_plugin="./mine.py", quiet=False
    )
    assert evidence_of(result) == ["overridden"]
    assert "overrides trialrun-grader-completed" in " ".join(capfd.readouterr().err.split())


def test_17_installing_switches_on_a_grader_but_not_a_reporter(project, site, capfd):
    install(site, "acme-loud", "reporters", ["loud"], REPORTER_SOURCE)
    install(site, "acme-checks", "graders", ["mine"], grader_source())
    result = run(project, spec(stimulus("s", {"type": "mine"})), quiet=False)
    said = capfd.readouterr().out
    assert result.passed and "PASSED" in said and "loud reporter" not in said
    assert set(result.artifacts.files) == {"markdown"}

    entries = ["loud", {"name": "markdown", "enabled": False}]
    project.write(".trialrun.yaml", {"plugins": {"reporter": entries}})
    assert not run(project, spec()).artifacts.files
    assert "loud reporter" in capfd.readouterr().out


def test_18_a_broken_plugin_breaks_only_the_runs_that_need_it(project, site):
    install(site, "acme-broken", "graders", ["mine"], "import absent_module")
    assert run(project, spec()).passed
    assert (
        "absent_module"
        in run(project, spec(stimulus("s", {"type": "mine"}))).summary.evals[0].error
    )

    listing = project.cli("plugins", env={"PYTHONPATH": str(site)}).stdout.splitlines()
    [broken] = [line for line in listing if "BROKEN" in line and "acme" in line]
    assert "acme-broken 1.0" in broken and "absent_module" in broken
    assert any("mock" in line and "trialrun-executor-mock" in line for line in listing)


def test_a_file_in_a_language_that_no_bridge_takes_is_refused(project):
    project.write("grader.rb", "puts 1")
    with pytest.raises(PluginError, match="not Python, and no installed bridge takes it"):
        new_plugins().load(GRADER, "./grader.rb", project.path)


def test_an_unknown_name_suggests_a_near_one():
    with pytest.raises(PluginError, match='did you mean "output-contains"'):
        new_plugins().get(GRADER, "output-contain")


MARK = "from trialrun_core import hookimpl"


@pytest.mark.parametrize("register", ["@hookimpl\ndef", "@hookimpl\nasync def"])
def test_a_marked_function_registers_once(project, register):
    project.write("marked.py", grader_source(top=MARK, register=register))
    [loaded] = new_plugins().load(GRADER, "./marked.py", project.path)
    assert [item.name for item in loaded.items] == ["mine"]


def test_marked_and_unmarked_functions_add_up_and_stay_with_their_module(project):
    more = """
@hookimpl(specname="register_graders")
def more(registry):
    registry.register(type("More", (Mine,), {"name": "more"})())
"""
    project.write("two.py", grader_source(top=MARK).replace("registry", "anything") + more)
    project.write("other.py", grader_source("other"))
    plugins = new_plugins()
    [two], [other] = (plugins.load(GRADER, one, project.path) for one in ("two.py", "other.py"))
    assert {item.name for item in two.items} == {"mine", "more"}
    assert [item.name for item in other.items] == ["other"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("register_reporter(registry)", "unknown hook 'register_reporter'; see"),
        ("register_reporters(things)", "things.*not be found in the hookspec"),
    ],
)
def test_a_marked_function_that_fits_no_hook_breaks_only_its_module(project, function, message):
    project.write("bad.py", grader_source(top=f"{MARK}\n@hookimpl\ndef {function}: pass"))
    project.write("good.py", grader_source())
    plugins = new_plugins()
    with pytest.raises(PluginError, match=f'"./bad.py".*{message}'):
        plugins.load(GRADER, "./bad.py", project.path)
    assert plugins.load(GRADER, "./good.py", project.path)


def test_a_method_that_only_another_kind_declares_is_never_called(project):
    own = "    def describe(self): raise AssertionError\n"
    project.write("loud.py", REPORTER_SOURCE.replace("class Loud:\n", f"class Loud:\n{own}"))
    project.write(
        "agent.py",
        f"class Agent:\n    name = 'agent'\n{own}    def execute(self, ctx): return 'hello'\n"
        "def register_executors(registry): registry.register(Agent())",
    )
    plugins = {"executor_plugin": "./agent.py", "reporter_plugin": "./loud.py"}
    assert only_trial(run(project, spec(), executor="agent", **plugins)).status == "success"
