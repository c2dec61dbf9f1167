"""Each way to install that docs/install.md gives, in a fresh environment.

No installer is left to ask an index for a package of ours.
"""

import re
import shutil
import zipfile

import pytest

from support.environments import Environment
from support.packages import DEFAULT, EXTRAS, PACKAGES, with_siblings

pytestmark = [pytest.mark.release, pytest.mark.timeout(1800)]
NEWEST = pytest.param("newest")
IN_CI = pytest.param("this", marks=pytest.mark.real)
MINIMAL = (
    "trialrun-core",
    "trialrun-stats",
    "trialrun-engine",
    "trialrun-executor-mock",
    "trialrun-grading",
    "trialrun-reporting",
    "trialrun-grader-output",
)
SPEC = """\
name: tiny
defaults: {executor: %s}
stimuli: [{name: greets, prompt: hello, graders: [%s]}]
"""
GRADER = "{type: output-contains, config: {substring: hello}}"
IMPORT_ALL = """\
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def wheel_of(name, wheels):
    (found,) = wheels.glob(f"{name.replace('-', '_')}-*.whl")
    return found


def assert_it_works(env, *extras):
    wanted = with_siblings(*DEFAULT, *(name for extra in extras for name in EXTRAS[extra]))
    assert env.packages() & PACKAGES.keys() == wanted
    assert ", 0 broken" in env.sh("trialrun plugins")
    assert "PASSED" in env.sh("trialrun init && trialrun eval -e evals/hello")
    env.sh("trialrun view --out site")
    assert "write-a-greeting" in (env.work / "site/index.html").read_text()


def follow_the_hint(env, line, exit_code=1, **variables):
    """`line` fails for want of a plugin, and works after the command that it prints."""
    command = re.search(
        r"install it with: (.*?)( \[[a-z-]+\])?$", env.sh(line, exit_code=exit_code), re.M
    )
    env.sh(command[1], **variables)
    return env.sh(line)


def start_a_plugin(env, kind, name):
    """Runs the steps that `plugins new` prints."""
    steps = env.sh(f"trialrun plugins new {kind} {name}").splitlines()[1:]
    return env.sh(" && ".join(steps))


@pytest.mark.parametrize("python", [IN_CI, NEWEST], indirect=True)
def test_wheels_and_then_in_house_plugins(python, wheels, tmp_path, record_property):
    env = Environment(tmp_path, python)
    empty = env.megabytes()
    folder = shutil.copytree(wheels, env.work / "wheels")
    env.sh("ls wheels/*.whl > ours.txt && pip download --dest wheels -c ours.txt trialrun")
    env.sh("pip install --no-index --find-links wheels trialrun && pip check")
    size = env.megabytes() - empty
    record_property("default_install_mb", round(size, 1))
    print(f"The default install is {size:.1f} MB.")
    assert size < 60
    assert_it_works(env)

    assert "4 passed" in start_a_plugin(env, "grader", "house-style")
    assert "2 passed" in start_a_plugin(env, "reporter", "house-log")
    (env.work / "eval.yaml").write_text(SPEC % ("mock", "{type: house-style}"))
    env.sh("trialrun eval -e eval.yaml --reporter-plugin house-log --output-dir out")
    (log,) = env.work.glob("out/*/house-log.txt")
    assert log.read_text() == "PASSED (completed)\n"

    assert "Usage" in follow_the_hint(env, "trialrun serve --help", WHEELS=str(folder))


@pytest.mark.parametrize("python", [IN_CI, NEWEST], indirect=True)
def test_a_git_url_with_uv(python, clone, tmp_path):
    env = Environment(tmp_path, python, "uv")
    env.sh(f'uv pip install "trialrun[pytest] @ git+{clone.as_uri()}"')
    assert_it_works(env, "pytest")
    assert "1 passed" in env.sh("pytest --trialrun evals/")
    assert "3 passed" in start_a_plugin(env, "executor", "house-agent")
    assert "greeting: passed" in start_a_plugin(env, "report", "house-table")
    assert "Usage" in follow_the_hint(env, "trialrun serve --help")


@pytest.mark.parametrize("python", ["this", NEWEST], indirect=True)
def test_a_git_url_with_pip(python, clone, tmp_path):
    env = Environment(tmp_path, python)
    env.variables["PIP_CACHE_DIR"] = str(tmp_path / "cache")
    url = f"git+file://localhost{clone}@{env.sh('git rev-parse HEAD', cwd=clone).strip()}"
    env.sh(f'pip install "trialrun @ {url}" && pip check')
    assert_it_works(env)
    assert "Usage" in follow_the_hint(env, "trialrun serve --help")
    # A cached one would name folders in a clone that is gone, and break the next install.
    assert not list(tmp_path.glob("cache/wheels/**/trialrun-*.whl"))


@pytest.mark.parametrize(
    ("python", "installer", "extra"),
    [("this", "pip", "pytest"), ("newest", "pip", "pytest"), ("newest", "uv", "all")],
    indirect=["python"],
)
def test_a_clone_with_an_extra(python, installer, extra, clone, tmp_path):
    env, moved = Environment(tmp_path, python, installer), tmp_path / "a clone"
    shutil.copytree(clone, moved, symlinks=True)
    env.sh(f'{env.install} ".[{extra}]"', cwd=moved)
    assert_it_works(env, *(EXTRAS if extra == "all" else [extra]))
    assert "1 passed" in env.sh("pytest --trialrun evals/")


@pytest.mark.parametrize(
    ("python", "installer", "source"),
    [("this", "pip", "folders"), ("newest", "uv", "folders"), ("newest", "pip", "wheels")],
    indirect=["python"],
)
def test_the_minimal_set_says_how_to_get_the_rest(
    python, installer, source, clone, wheels, tmp_path
):
    env = Environment(tmp_path, python, installer)
    paths = [
        wheel_of(name, wheels) if source == "wheels" else clone / PACKAGES[name].folder
        for name in MINIMAL
    ]
    env.sh(f"{env.install} {'--no-sources ' * (installer == 'uv')}{' '.join(map(str, paths))}")
    assert env.packages() & PACKAGES.keys() == set(MINIMAL)
    (env.work / "eval.yaml").write_text(SPEC % ("mock", GRADER))
    env.sh("trialrun eval -e eval.yaml")

    (env.work / "agent.yaml").write_text(SPEC % ("{name: command, config: {command: cat}}", GRADER))
    (env.work / "grader.yaml").write_text(SPEC % ("mock", "{type: exit-success}"))
    follow_the_hint(env, "trialrun eval -e agent.yaml")
    follow_the_hint(env, "trialrun eval -e grader.yaml")
    follow_the_hint(env, "trialrun eval -e eval.yaml --junit")
    follow_the_hint(env, "trialrun lint -e eval.yaml")
    follow_the_hint(env, "trialrun compare --help")
    assert "tiny" in follow_the_hint(env, "trialrun show", exit_code=2)
    assert ", 0 broken" in env.sh("trialrun plugins")


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_imports_with_only_its_dependencies(name, python, wheels, tmp_path):
    module = PACKAGES[name].source.name
    files = zipfile.ZipFile(wheel_of(name, wheels)).namelist()
    assert f"{module}/py.typed" in files and any(one.endswith("/LICENSE") for one in files)

    env = Environment(tmp_path, python, "uv")
    env.sh(f"uv pip install {' '.join(str(wheel_of(one, wheels)) for one in with_siblings(name))}")
    (env.work / "import_all.py").write_text(IMPORT_ALL)
    env.sh(f"python import_all.py {module}")
    shutil.rmtree(env.venv)
