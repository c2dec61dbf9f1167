"""Showing an error that is the user's to fix."""

import os
import re
import sys
from collections.abc import Sequence

from trialrun.base.redaction import Redactor
from trialrun.base.text import printable, storable
from trialrun_core import TrialrunError


def refuse_non_utf8(arguments: Sequence[str]) -> None:
    """Arguments go into the record, which is UTF-8."""
    for number, argument in enumerate(arguments, 1):
        if storable(argument) != argument:
            shown = os.fsencode(argument).decode(errors="backslashreplace")
            if "=" in shown:  # The value may be a secret.
                shown = shown.partition("=")[0] + "=…"
            raise TrialrunError(f"argument {number}, {shown}, is not UTF-8; rename or retype it")


def explain(error: Exception) -> bool:
    """False if it is a bug of ours, which deserves its traceback."""
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    elif isinstance(error, TrialrunError):
        message = str(error)
    elif isinstance(error, RuntimeError) and str(error).startswith("Symlink loop"):
        message = f"{error}; remove the link"  # From Python 3.13, it is an OSError.
    elif isinstance(error, OverflowError):
        message = f"a number in the input is too large ({error}); correct it"
    elif isinstance(error, ValueError) and re.search(
        "surrogates not allowed|string_unicode", str(error)
    ):
        message = "the name of a file or folder, or a variable, is not UTF-8; rename it"
    else:
        return False
    # A diagnostic has its severity after its place.
    prefix = "" if re.match(r"(.*: )?error: ", message) else "error: "
    print(printable(Redactor().text(prefix + message)), file=sys.stderr)
    return True
