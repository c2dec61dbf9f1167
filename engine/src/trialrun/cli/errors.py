"""Showing an error that is the user's to fix."""

import re
import sys

from trialrun.base.redaction import Redactor
from trialrun.base.text import printable
from trialrun_core import TrialrunError


def explain(error: Exception) -> bool:
    """False if it is a bug of ours, which deserves its traceback."""
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    elif isinstance(error, TrialrunError):
        message = str(error)
    else:
        return False
    # A diagnostic has its severity after its place.
    prefix = "" if re.match(r"(.*: )?error: ", message) else "error: "
    print(printable(Redactor().text(prefix + message)), file=sys.stderr)
    return True
