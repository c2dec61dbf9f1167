"""Files whose content a judge never sees."""

import re

_NAMES = (
    r"\.env(\.[^/]*)?|\.npmrc|\.yarnrc(\.yml)?|\.pnpmrc|\.netrc|\.htpasswd|\.pypirc|\.pgpass"
    r"|\.git-credentials|id_(rsa|ed25519|ecdsa|dsa)|[^/]*\.(pem|key|p12|pfx)"
)
_SECRET = re.compile(_NAMES, re.IGNORECASE | re.DOTALL)
_PATH_LINE = re.compile(r'(?:---|\+\+\+|(?:rename|copy) (?:from|to)) "?([^\t\n]*?)"?[\t\r\n]')
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")

WITHHELD = "content withheld: a secret file"


def is_secret(path: str) -> bool:
    return _SECRET.fullmatch(path.rpartition("/")[2]) is not None


def withhold_from_diff(diff: str) -> str:
    """Drop the hunks of secret files, and the encoded data of binary ones."""
    kept: list[str] = []
    paths: list[str] = []
    old = new = 0  # Lines left in the hunk. Counted, since content can look like a header.
    hidden = in_body = False
    for line in re.findall(r"[^\n]*\n|[^\n]+", diff):
        if (old > 0 or new > 0) and line[0] in " +-\\\r\n":
            old -= line[0] not in "+\\"
            new -= line[0] not in "-\\"
        elif line.startswith("diff ") or (in_body and line.startswith("--- ")):
            paths, hidden, in_body, old, new = _PATH_LINE.findall(line), False, False, 0, 0
        elif hunk := _HUNK.match(line):
            old, new, in_body = int(hunk[1] or 1), int(hunk[2] or 1), True
            if not hidden and any(map(is_secret, paths)):
                kept.append(f"[{WITHHELD}]\n")
                hidden = True
        elif line.startswith("GIT binary patch"):
            kept.append("[content omitted: a binary file]\n")
            hidden = True
        elif named := _PATH_LINE.match(line):
            paths.append(named[1])
        if not hidden:
            kept.append(line)
    return "".join(kept)
