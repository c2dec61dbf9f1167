"""Whether a call fits an entry."""

import posixpath
from collections.abc import Iterable, Sequence

from trialrun_core import GraderContext, GraderError
from trialrun_grader_tool_calls.calls import Call
from trialrun_grader_tool_calls.config import CallEntry, DisallowedEntry
from trialrun_grading.calls import matching_names
from trialrun_grading.values import as_text, compact_json
from trialrun_grading.wording import listing

__all__ = ["Matcher"]


class Matcher:
    """Serves one trajectory, and searches each text for each regex only once."""

    def __init__(self, ctx: GraderContext, calls: Sequence[Call]) -> None:
        self.calls = calls
        self._ctx = ctx
        self._names = {call.name for call in calls}
        self._searched: dict[tuple[str, str], bool] = {}

    async def candidates(self, entry: CallEntry) -> list[Call]:
        """The calls of the entry's name and kind, in order."""
        calls = self.calls
        if entry.name is not None:
            names = await matching_names(self._ctx, [entry.name], self._names)
            calls = [call for call in calls if call.name in names]
        return [call for call in calls if entry.kind is None or call.kind == entry.kind]

    async def fits(self, entry: CallEntry, call: Call) -> bool:
        """Whether one of the entry's candidates has the right arguments and result."""
        if entry.command is not None:
            command = call.command if entry.kind else _demand(call, "command")
            if not await self._finds(entry.command, [command]):
                return False
        if entry.path is not None:
            paths = self._paths(entry, call) if entry.kind else [_demand(call, "path")]
            if not await self._finds(entry.path, paths):
                return False
        for key, regex in entry.args.items():
            if not await self._finds(regex, [call.argument(key)]):
                return False
        if entry.pattern is not None:
            if entry.read_only or entry.write_only:
                texts = self._paths(entry, call)
            else:
                texts = ["" if call.arguments is None else compact_json(call.arguments)]
            if not await self._finds(entry.pattern, texts):
                return False
        if isinstance(entry, DisallowedEntry) and entry.result is not None:
            text = None if call.result is None else as_text(call.result.result)
            return await self._finds(entry.result, [text])
        return True

    async def _finds(self, regex: str, texts: Iterable[str | None]) -> bool:
        for text in texts:
            if text is not None:
                hit = self._searched.get((regex, text))
                if hit is None:
                    hit = self._searched[regex, text] = bool(await self._ctx.search(regex, text))
                if hit:
                    return True
        return False

    def _paths(self, entry: CallEntry, call: Call) -> list[str]:
        # Most specs never need the shell parsers, so they load late.
        from trialrun_grader_tool_calls.paths import call_paths, named_paths

        used = call_paths(call)
        if entry.read_only or entry.write_only:
            paths = used.reads if entry.read_only else used.writes
        else:
            paths = used.reads + used.writes or named_paths(call.arguments)
        if entry.kind is None:
            return paths
        # Agents differ in whether they give absolute paths, and a `kind` is meant to suit all.
        root = self._ctx.trajectory.work_dir.rstrip("/")
        paths = [posixpath.normpath(path) for path in paths]
        return [path.removeprefix(f"{root}/") for path in paths] if root else paths


def _demand(call: Call, key: str) -> str:
    """An argument that a named tool is expected to have; without it, the spec is likely wrong."""
    value = call.argument(key)
    if value is None:
        keys = listing(list(call.arguments)) if isinstance(call.arguments, dict) else ""
        raise GraderError(
            f'a call of "{call.name}" has no text argument "{key}" (it has: {keys or "none"}); '
            'anchor "name" as in ^bash$, or use "args" or "kind"'
        )
    return value
