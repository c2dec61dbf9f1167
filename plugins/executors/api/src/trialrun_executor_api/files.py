"""The tools `view`, `create` and `edit`."""

import asyncio
import os
import stat
from collections.abc import Callable
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from trialrun_core import ToolKind
from trialrun_executor_api.confined import open_inside, read_all, write_all
from trialrun_executor_api.tool import LONGEST_OUTPUT, A, Output, Refusal, Tool, built_in


class View(BaseModel):
    """Show a text file with line numbers, or list a folder, inside the working folder."""

    path: str
    view_range: list[int] = Field(
        default=[1, -1],
        min_length=2,
        max_length=2,
        description="The first and the last line, from 1. A last line of -1 is the end.",
    )


class Create(BaseModel):
    """Write a file inside the working folder, in place of any that is there."""

    path: str
    file_text: str = Field(validation_alias=AliasChoices("file_text", "content"))


class Edit(BaseModel):
    """Replace a text, which must occur exactly once, in a file inside the working folder."""

    path: str
    old_str: str = Field(min_length=1)
    new_str: str


def file_tools(workspace: Path) -> list[Tool]:
    root = workspace.resolve()

    def tool(name: str, kind: ToolKind, model: type[A], work: Callable[[Path, A], str]) -> Tool:
        async def run(call: A) -> Output:
            job = asyncio.ensure_future(asyncio.to_thread(work, root, call))
            try:
                return Output(await asyncio.shield(job))
            finally:  # Also on a cancel, so that no write lands after the diff is taken.
                await asyncio.gather(job, return_exceptions=True)

        return built_in(name, kind, model, run)

    return [
        tool("view", "read", View, _view),
        tool("create", "edit", Create, _create),
        tool("edit", "edit", Edit, _edit),
    ]


def _view(root: Path, call: View) -> str:
    with open_inside(root, call.path, os.O_RDONLY) as opened:
        if stat.S_ISDIR(os.fstat(opened).st_mode):
            with os.scandir(opened) as entries:
                names = [one.name + "/" * one.is_dir(follow_symlinks=False) for one in entries]
            lines = sorted(os.fsencode(name).decode(errors="replace") for name in names)
        elif b"\0" in (data := read_all(opened)):
            raise Refusal(f"{call.path} is not UTF-8 text; use bash.")
        else:
            lines = [
                f"{number}\t{line.decode('utf-8-sig', 'replace')}"
                for number, line in enumerate(data.splitlines(), 1)
            ]
    first, last = max(call.view_range[0], 1), call.view_range[1]
    wanted = lines[first - 1 : None if last < 0 else last]
    if lines and not wanted:
        raise Refusal(f"view_range holds no line; there are {len(lines)}.")
    text = "\n".join(wanted)
    if len(text) <= LONGEST_OUTPUT:
        return text
    text = text[:LONGEST_OUTPUT]
    at = first + text.count("\n")
    return f"{text}\n[Cut in line {at} of {len(lines)}. Use view_range or bash for the rest.]"


def _create(root: Path, call: Create) -> str:
    data = call.file_text.encode()
    with open_inside(root, call.path, os.O_WRONLY | os.O_CREAT) as opened:
        write_all(opened, data)
    return f"Wrote {call.path}."


def _edit(root: Path, call: Edit) -> str:
    # In bytes, so that the rest of the file keeps its encoding and line endings.
    old, new = call.old_str.encode(), call.new_str.encode()
    with open_inside(root, call.path, os.O_RDWR) as opened:
        data = read_all(opened)
        if 0 < data.count(b"\r\n") == data.count(b"\n"):
            old, new = (one.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for one in (old, new))
        if old not in data:
            raise Refusal(f"old_str is not in {call.path}.")
        if data.find(old) != data.rfind(old):
            raise Refusal(f"old_str is in {call.path} more than once; include more around it.")
        write_all(opened, data.replace(old, new))
    return f"Edited {call.path}."
