"""Commands in a container that stays up after them, so that each must be ended by itself."""

import errno
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from trialrun_backend_docker.engine import Engine, call
from trialrun_core import CommandResult

NO_PROGRAM = "trialrun: no such program in the image"
_NO_FOLDER = "trialrun: no such folder in the container"
_NO_GLIBC = "trialrun: the image cannot run this machine's copy of the agent, which needs glibc"
_FIND_CERTIFICATES = (
    'for _file in "$SSL_CERT_FILE" /etc/ssl/certs/ca-*.crt /etc/ssl/*.pem /etc/pki/tls/cert.pem ""'
    '; do [ -s "$_file" ] && break; done; [ "$_file" ] || [ ! -s {0} ] || export SSL_CERT_FILE={0}'
)
_ENGINE_ERRORS = (
    *("Error: ", "Error response from daemon", "OCI runtime", "Cannot connect to the"),
    "unable to find user",
)
_ABOUT_THE_ENGINE = re.compile(
    "OCI runtime|Docker daemon|[Cc]ontainer .* is not running|container state improper"
    "|unable to find user"
)
# It ends what closing a terminal would: each command, and its descendants but for those under
# `nohup`, or that a shell put in a session of their own. Agents give one to every command.
# They are stopped first, so that none forks meanwhile.
# The shell alone, since an image may have nothing else. In stat, after the name, $2 is the
# parent, $4 the session and ${31} the ignored signals.
_END = """
set -f; marks=$TRIALRUN_MARKS found=" " kinds=" " again=1
while [ "$again" ]; do
  again=
  for process in $(set +f; echo /proc/[0-9]*); do
    pid=${process#/proc/} stat= words=
    case $found in *" $pid "*) continue ;; esac
    while read -r line; do stat=$line; done <$process/stat
    set -- ${stat##*) }
    [ $# -gt 30 ] || continue
    kind=$4:$((${31} & 1))
    if [ "$2" = 0 ]; then
      read -r words <$process/cmdline
      for mark in $marks ""; do case $words in *"$mark"*) break ;; esac; done
      [ "$mark" ] || continue
      kinds="$kinds$kind "
    else
      case $found in *" $2 "*) ;; *) continue ;; esac
      read -r parent </proc/$2/comm
      case $parent:$kind in *sh:*) ;; *:$pid:0) kinds="$kinds$kind " ;; esac
      case $kinds in *" $kind "*) ;; *) continue ;; esac
    fi
    kill -STOP $pid; found="$found$pid " again=1
  done
done 2>/dev/null
kill -9 $found 2>/dev/null
exit 0
"""


@dataclass(frozen=True, kw_only=True)
class Exec:
    """One `docker exec`."""

    container: str
    argv: Sequence[str]
    env: Mapping[str, str | None]
    user: str | None
    folder: str | None
    stdin: bytes | None
    """None for a stream."""
    lent_certificates: str | None = None
    """Set if the program is this machine's: a CA bundle for it, should the image have none."""
    mark: str = field(default_factory=lambda: f"trialrun-{os.urandom(8).hex()}")

    def line(self, engine: Engine) -> tuple[list[str], dict[str, str]]:
        """The client's argv, and the variables to add to its environment.

        Those carry every value. Any user can read a command line, and the agent any file.
        """
        values: dict[str, str] = {}

        def carried(value: str) -> str:
            values[name := f"TRIALRUN_VALUE_{len(values)}"] = value
            return f'"${name}"'

        steps, odd = [f": {self.mark}"], []
        if self.folder:
            steps.append(f"cd {carried(self.folder)} 2>/dev/null || {_failing(_NO_FOLDER, 126)}")
        for key, value in self.env.items():
            if key.isascii() and key.isidentifier():
                steps.append(f"unset {key}" if value is None else f"export {key}={carried(value)}")
            elif value is not None:  # A name that a shell cannot set.
                odd.append(f"{key}={value}")
        if self.lent_certificates:
            steps.append(_FIND_CERTIFICATES.format(shlex.quote(self.lent_certificates)))
        program = carried(self.argv[0])
        steps.append(f"command -v {program} >/dev/null || {_failing(NO_PROGRAM, 127)}")
        words = ["env", *odd, *self.argv] if odd else self.argv
        steps.append(f'set -- {" ".join(map(carried, words))} "$@"')
        # The shell stays, since `end` finds the command by the mark on its command line.
        steps += [f"unset OLDPWD {' '.join(values)}", '(exec "$@")', "set -- $?"]
        if self.lent_certificates:
            steps.append(f'[ $1 != 127 ] || echo "{_NO_GLIBC}" >&2')
        argv = [engine.program, "exec", *(f"--env={name}" for name in values)]
        argv += ["--interactive"] * (self.stdin != b"") + ["--workdir=/"] * bool(self.folder)
        argv += [f"--user={self.user}"] if self.user else []
        script = "; ".join([*steps, "exit $1"])
        return [*argv, self.container, "/bin/sh", "-c", script, "sh"], values

    def check(self, result: CommandResult) -> None:
        """Raise OSError if the result shows that it never started."""
        said = result.stderr.strip()
        if (result.exit_code, said) == (127, NO_PROGRAM):
            raise FileNotFoundError(errno.ENOENT, "it is not in the container", self.argv[0])
        if (result.exit_code, said) == (126, _NO_FOLDER):
            why = f"the container has no folder {self.folder} that its user may enter"
            raise NotADirectoryError(errno.ENOTDIR, why, self.argv[0])
        check_engine(result, self.argv[0], [self.container])


def _failing(message: str, code: int) -> str:
    return f"{{ echo {message} >&2; exit {code}; }}"


def check_engine(result: CommandResult, program: str, containers: Iterable[str]) -> None:
    said = result.stderr.strip() or result.stdout.strip()  # Docker reports some on stdout.
    about_us = any(name in said for name in containers) or _ABOUT_THE_ENGINE.search(said)
    if result.exit_code and said.startswith(_ENGINE_ERRORS) and about_us:
        raise OSError(errno.EIO, said[:500], program)


async def end(engine: Engine, commands: Sequence[Exec], user: str | None) -> None:
    """End commands of one container, and spare their servers. `user` may signal them all."""
    env = {**os.environ, "TRIALRUN_MARKS": " ".join(one.mark for one in commands)}
    options = "--env=TRIALRUN_MARKS", "--workdir=/", *([f"--user={user}"] if user else [])
    script = "/bin/sh", "-c", _END
    await call(engine.program, "exec", *options, commands[0].container, *script, env=env)
