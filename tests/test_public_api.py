"""What a release made public stays: names, members, arguments and flags.

After adding to it, run `python tests/test_public_api.py` to add to the list.
"""

import importlib
import inspect
import runpy
from pathlib import Path

LIST = Path(__file__).with_name("public-api.txt")
CORE = (
    "",
    ".bridge",
    ".cheat",
    ".eval_provider",
    ".export",
    ".hookspecs",
    ".judge",
    ".lint",
    ".logins",
    ".outcomes",
    ".report",
    ".shards",
    ".verdicts",
)
ENGINE = (
    "",
    ".atif",
    ".backend",
    ".designs",
    ".judging",
    ".project",
    ".record",
    ".reports",
    ".testing",
    ".testing.stimuli",
)
MODULES = [*(f"trialrun_core{one}" for one in CORE), *(f"trialrun{one}" for one in ENGINE)]


def parts_of(value):
    if inspect.isfunction(value):
        return set(inspect.signature(value).parameters) - {"self"}
    if not inspect.isclass(value):
        return set()
    found = set()
    for owner in (one for one in value.__mro__ if one.__module__.startswith("trialrun")):
        for name in (*vars(owner), *inspect.get_annotations(owner)):
            if not name.startswith(("_", "model_config", "model_post_init")):
                member = vars(owner).get(name)
                arguments = parts_of(member) if inspect.isfunction(member) else ()
                found |= {name, *(f"{name}.{one}" for one in arguments)}
    return found


def current():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            found[f"{module.__name__}.{name}"] = parts_of(getattr(module, name))
    for ctx in runpy.run_path(str(LIST.parent.parent / "scripts/cli_reference.py"))["contexts"]():
        names = (name for one in ctx.command.params for name in (*one.opts, *one.secondary_opts))
        found[ctx.command_path] = {name for name in names if name.startswith("-")}
    return found


def promised():
    lines = (line.partition(":") for line in LIST.read_text().splitlines())
    return {name: set(parts.split()) for name, _, parts in lines}


def test_nothing_public_has_gone():
    now = current()
    assert promised().keys() - now.keys() == set()
    assert {name: gone for name, parts in promised().items() if (gone := parts - now[name])} == {}


if __name__ == "__main__":
    now, before = current(), promised()
    merged = {name: now.get(name, set()) | before.get(name, set()) for name in now | before}
    LIST.write_text("".join(" ".join([f"{n}:", *sorted(merged[n])]) + "\n" for n in sorted(merged)))
