import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from support.specs import grader, shell, spec, stimulus
from trialrun.cli.schema import schema_text
from trialrun.inputs.documents.document import Document

ROOT = Path(__file__).parents[3]
PLUGIN = """
from trialrun_core import PluginConfig
print("loading")

class Short:
    name = "acme/short"

    class Config(PluginConfig):
        words: int

    def grade(self, ctx): ...

class Opaque(Short):
    name = "opaque"

    class Config(PluginConfig, arbitrary_types_allowed=True):
        value: memoryview

def register_graders(registry):
    registry.register(Short())
    registry.register(Opaque())
"""


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    schema = json.loads(schema_text(tmp_path_factory.mktemp("empty")))
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def read(text):
    return Document(Path(), text.encode()).data()


def test_the_examples_and_the_manuals_specs_are_valid(validator):
    found = {str(path): read(path.read_text()) for path in ROOT.glob("examples/*/eval.yaml")}
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text()
        own = set(re.findall(r'^    name = "(.*)"', text, re.MULTILINE))  # Plugins of the page.
        own |= set(re.findall(r'metadata: \{ name: "(.*?)"', text))
        blocks = re.findall(r"^```yaml[^\n]*\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
        for number, block in enumerate(blocks):
            if any(name in block for name in own):
                continue
            if re.search(r"(?ms)^name:.*^stimuli:", block):
                found[f"{page.name} {number}"] = read(block)
            elif block.startswith("- type:"):
                found[f"{page.name} {number}"] = spec(stimulus("s", *read(block)))
    assert len(found) > 40
    errors = {name: [one.message for one in validator.iter_errors(found[name])] for name in found}
    assert {name: messages for name, messages in errors.items() if messages} == {}


@pytest.mark.parametrize(
    "document",
    [
        spec(defaults={"runs": "${RUNS=1}", "timeout": "${LIMIT}", "executor": "${AGENT}"}),
        spec(stimulus("s", grader("turn-count", max="{{n | number}}")), dataset={"path": "d.csv"}),
        spec(stimulus("s", {"type": "completed"}, {"type": "completed", "config": None})),
        spec(stimulus("s", turns="{{turns}}", user={"replies": "{{facts}}"}), dataset="d.jsonl"),
        spec(stimulus("s", turns=["a"], agent_environment="named"), graders=None, version=1),
        spec(stimulus("s", runs=2, constraints={"expect_tools": ["a"]}), environment={"env": None}),
    ],
)
def test_placeholders_and_old_spellings_are_valid(validator, document):
    validator.validate(document)


@pytest.mark.parametrize(
    "document",
    [
        spec(stimulus(promt="x")),
        spec({"name": "no prompt"}),
        spec(stimulus(turns="one")),
        spec(stimulus(user={"max_turns": 2})),
        spec(stimulus(user={"replies": [{"when": "a", "says": "b"}]})),
        spec(datasets="d.csv"),
        spec(dataset={"path": "d.csv", "delimeter": ";"}),
        spec(defaults={"timeout": "5 minutes"}),
        spec(defaults={"runs": 0}),
        spec(executor="cluade"),
        spec(executor=shell("ls", comand="ls")),
        spec(agent_environment={"files": [{"source": "a", "dest": "a"}]}),
        spec(agent_environment={"git": {"type": "clone", "source": "."}}),
        spec(stimulus(constraints={"max_turns": 0})),
        spec(stimulus("s", grader("output-contain", substring="a"))),
        spec(stimulus("s", grader("output-contains", substring="a", case_sensitve=True))),
        spec(stimulus("s", {"type": "output-contains"})),
        spec(stimulus("s", grader("tool-calls", required=[{"nme": "a"}]))),
        spec(graders=[grader("turn-count", max="three")]),
    ],
)
def test_a_typo_is_not(validator, document):
    assert not validator.is_valid(document)


def test_local_plugins_are_described_and_an_undescribable_one_stops_nothing(project):
    project.write("short.py", PLUGIN)
    by_flag = project.cli("schema", "--grader-plugin", "./short.py")
    project.write(".trialrun.yaml", {"plugins": {"grader": ["./short.py"]}})
    assert project.cli("schema").stdout == by_flag.stdout
    assert 'warning: grader "opaque" is not described' in by_flag.stderr
    valid = Draft7Validator(json.loads(by_flag.stdout)).is_valid
    entries = grader("acme/short", words=3), grader("acme/short", word=3), grader("opaque", a=1)
    assert [valid(spec(stimulus("s", one))) for one in entries] == [True, False, True]


def test_init_links_a_schema_that_its_spec_fits(project):
    assert project.cli("init", "e").exit_code == 0
    text = (project.path / "e/eval.yaml").read_text()
    name = re.match(r"# yaml-language-server: \$schema=(.*)", text)[1]
    Draft7Validator(json.loads((project.path / "e" / name).read_text())).validate(read(text))
