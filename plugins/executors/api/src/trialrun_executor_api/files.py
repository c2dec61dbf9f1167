"""The tools `view`, `create` and `edit`."""

import asyncio
import errno
import os
from functools import partial

from pydantic import AliasChoices, BaseModel, Field

from trialrun_core import ExecutorContext
from trialrun_executor_api.confined import WorkspaceFiles
from trialrun_executor_api.container import ContainerFiles
from trialrun_executor_api.tool import LONGEST_OUTPUT, Output, Refusal, Tool, built_in

Files = WorkspaceFiles | ContainerFiles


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


def file_tools(ctx: ExecutorContext) -> list[Tool]:
    files = ContainerFiles(ctx) if ctx.container else WorkspaceFiles(ctx.workspace)
    return [
        built_in("view", "read", View, partial(_view, files)),
        built_in("create", "edit", Create, partial(_create, files)),
        built_in("edit", "edit", Edit, partial(_edit, files)),
    ]


async def _view(files: Files, call: View) -> Output:
    return Output(await asyncio.to_thread(_shown, await files.read(call.path), call))


def _shown(found: bytes | list[str], call: View) -> str:
    if isinstance(found, list):
        lines = sorted(found)
    elif b"\0" in found:
        raise Refusal(f"{call.path} is not UTF-8 text; use bash.")
    else:
        lines = [
            f"{number}\t{line.decode('utf-8-sig', 'replace')}"
            for number, line in enumerate(found.splitlines(), 1)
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


async def _create(files: Files, call: Create) -> Output:
    await files.write(call.path, call.file_text.encode())
    return Output(f"Wrote {call.path}.")


async def _edit(files: Files, call: Edit) -> Output:
    # In bytes, so that the rest of the file keeps its encoding and line endings.
    old, new = call.old_str.encode(), call.new_str.encode()
    if isinstance(data := await files.read(call.path), list):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if 0 < data.count(b"\r\n") == data.count(b"\n"):
        old, new = (one.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for one in (old, new))
    if old not in data:
        raise Refusal(f"old_str is not in {call.path}.")
    if data.find(old) != data.rfind(old):
        raise Refusal(f"old_str is in {call.path} more than once; include more around it.")
    await files.write(call.path, data.replace(old, new))
    return Output(f"Edited {call.path}.")
