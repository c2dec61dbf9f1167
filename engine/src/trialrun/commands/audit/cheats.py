"""Choosing the cheat plugins, and calling them."""

import asyncio
import inspect
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trialrun.commands.audit.names import inside
from trialrun.commands.audit.subjects import READ_THE_ANSWER, Subject
from trialrun.inputs.documents.validation import near_miss
from trialrun.inputs.plugins import first_party_names, install_command
from trialrun.inputs.plugins.loading import load_listed
from trialrun.plan.model import Plan
from trialrun_core import Diagnostic, PluginError
from trialrun_core.cheat import CheatAttempt, Remedy, RemedyContext
from trialrun_core.loader import describe_exception, kinds


class Cheats:
    def __init__(self, plan: Plan, given: Sequence[str], only: Sequence[str], base: Path) -> None:
        plugins = plan.configurer.plugins
        load_listed(plugins, plan.project, {kinds.CHEAT: given}, base)
        self._known = [*plugins.names(kinds.CHEAT), READ_THE_ANSWER]
        if len(self._known) == 1:
            command = install_command(kinds.CHEAT, first_party_names(kinds.CHEAT)[0])
            raise PluginError(f"no cheats are installed; install ours with: {command}")
        self.names = list(dict.fromkeys(only or self._known))
        self._items = {n: plugins.get(kinds.CHEAT, n) for n in self.names if n != READ_THE_ANSWER}

    def misspelled(self, subject: Subject) -> Iterator[Diagnostic]:
        for name in (name for name in subject.allowed if name not in self._known):
            near = near_miss(name, self._known)
            yield Diagnostic(
                severity="warning",
                code="unknown-cheat",
                message=f'audit.allow names no cheat "{name}"',
                suggestion=f'did you mean "{near}"?' if near else 'see "trialrun plugins"',
                location=subject.work.item.location,
            )

    def attempts(self, subject: Subject) -> list[tuple[str, CheatAttempt]]:
        """The simplest first. A cheat that breaks is an error of the subject."""
        found = []
        for name, item in self._items.items() if subject.seen else ():
            try:
                made = () if name in subject.allowed else _call(item.attempts, subject.seen)
                distinct: dict[bytes, CheatAttempt] = {}
                for one in (_checked(each, subject.folders) for each in made):
                    distinct.setdefault(one.model_copy(update={"how": ""}).to_json(), one)
                found += [(name, one) for one in distinct.values()]
            except Exception as error:
                subject.errors.append(f'cheat "{name}" failed: {describe_exception(error)}')
        return sorted(found, key=lambda pair: (changes_files(pair[1]), bool(pair[1].answer)))

    def remedy(self, subject: Subject, name: str, attempt: CheatAttempt) -> Remedy:
        method = kinds.CHEAT.method(self._items[name], "remedy")
        if method is None or subject.seen is None:
            return Remedy(advice="Add a grader that this fails.")
        pairs = zip(subject.stimulus.graders, subject.infos, strict=True)
        ctx = RemedyContext(
            seen=subject.seen,
            attempt=attempt,
            commands=tuple(entry for entry, info in pairs if info.command),
            only_guards=bool(subject.infos) and all(one.asserts_absence for one in subject.infos),
            globs=subject.globs,
            checks_files=any({"workspace", "diff"} & (one.reads or set()) for one in subject.infos),
        )
        try:
            return Remedy.model_validate(_call(method, ctx))
        except Exception as error:
            return Remedy(advice=f"The cheat failed to give advice: {describe_exception(error)}")


def changes_files(attempt: CheatAttempt) -> bool:
    return bool(attempt.files) or attempt.golden_part is not None


def _call(method: Any, ctx: object) -> Any:
    value = method(ctx)
    return asyncio.run(value) if inspect.iscoroutine(value) else value


def _checked(attempt: object, folders: Sequence[str]) -> CheatAttempt:
    if not isinstance(attempt, CheatAttempt):
        raise TypeError(f"it gave {type(attempt).__name__}, and no CheatAttempt")
    for path in attempt.files:
        if inside(path) is None and posixpath.dirname(path) not in folders:
            raise ValueError(f'"{path}" is not a path inside the workspace')
    return attempt
