import runpy
from importlib import import_module
from pathlib import Path

from trialrun import EvalKeywords
from trialrun.plan.options import EvalOptions

SCRIPT = runpy.run_path(str(Path(__file__).parent.parent / "scripts/api_reference.py"))


def test_every_public_name_has_a_docstring():
    modules = SCRIPT["public_names"]().items()
    assert [f"{m}.{n}" for m, names in modules for n in names if not names[n].docstring] == []


def test_the_reference_is_current():
    current = SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["render"]()
    assert current, "run: python scripts/api_reference.py"


def test_evaluate_has_a_typed_keyword_for_each_option():
    assert EvalKeywords.__optional_keys__ == EvalOptions.model_fields.keys()


def test_each_class_and_function_is_the_one_that_the_reference_describes():
    for module, names in SCRIPT["public_names"]().items():
        for name, described in names.items():
            if described.is_class or described.is_function:
                assert getattr(import_module(module), name).__module__ == described.module.path
