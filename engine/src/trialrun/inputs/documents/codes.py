"""Which lint code a bad value gets, by its place in the spec."""

import re
from collections.abc import Callable

from trialrun.inputs.documents.document import Key

LOAD_ERROR = "eval-load-error"

# These stop the whole run. Any other error fails only its own eval.
FATAL = frozenset(
    {
        *(LOAD_ERROR, "unknown-key", "duplicate-stimulus-name", "environment-alias-conflict"),
        *("undefined-param", "invalid-params-file", "zip-length-mismatch"),
    }
)

_BY_PATH = {
    r"scoring\.threshold": "scoring-threshold-range",
    r"scoring\.timeout": "scoring-timeout-invalid",
    r"scoring\.weights\..*": "scoring-weight-sum",
    r"defaults\.timeout": "invalid-defaults-timeout",
    r"defaults\.executor.*": "executor-name-invalid",
    r"constraints\..*": "invalid-constraint-value",
    r"rubric.*": "invalid-rubric",
    r"user(\..*)?": "invalid-user",
    r"simulation.*": "invalid-simulation",
    r"grading_environment\.files\.\d+\.dest": "grading-file-dest-unconfined",
    r"environment\.commandTimeout": "environment-command-timeout-invalid",
    r"environment\.mcpServers.*": "environment-mcp-invalid",
    r"environment\.env.*": "environment-env-invalid",
    r"environment\.files\.\d+\..*": "environment-file-invalid-field",
}


def code_under(*prefix: str) -> Callable[[tuple[Key, ...]], str]:
    def code(path: tuple[Key, ...]) -> str:
        dotted = ".".join(map(str, (*prefix, *path)))
        known = (code for pattern, code in _BY_PATH.items() if re.fullmatch(pattern, dotted))
        return next(known, LOAD_ERROR)

    return code
