"""Calling a lint reporter."""

import inspect
from typing import Any

from trialrun_core import PluginError
from trialrun_core.lint import LintContext
from trialrun_core.loader import describe_exception


def format_findings(reporter: Any, ctx: LintContext) -> str:
    try:
        text = reporter.format(ctx)
        if inspect.iscoroutine(text):
            import asyncio

            text = asyncio.run(text)
    except Exception as error:
        why = describe_exception(error)
        raise PluginError(f'lint reporter "{reporter.name}" failed: {why}') from error
    if not isinstance(text, str):
        raise PluginError(f'lint reporter "{reporter.name}" must return a string from format()')
    return text
