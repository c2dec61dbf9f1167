#!/usr/bin/env bash
# Installs Harbor, whose models check the ATIF that we write, into its own venv, .tools/harbor.
set -euo pipefail

package=harbor==0.25.0

root="$(cd "$(dirname "$0")/../.." && pwd)"
venv="$root/.tools/harbor"
if [ "$(cat "$venv/installed" 2>/dev/null)" = "$package" ]; then
    exit 0
fi

# Harbor needs a newer Python than we do.
python=""
for candidate in python3 python3.13 python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
        python="$candidate"
        break
    fi
done
if [ -z "$python" ]; then
    echo "error: Harbor needs Python 3.12 or later; put one on your PATH" >&2
    exit 1
fi

"$python" -m venv --clear "$venv"
if [ -x "$root/.venv/bin/uv" ]; then
    "$root/.venv/bin/uv" pip install -q --no-config --python "$venv/bin/python" "$package"
else
    "$venv/bin/pip" install -q "$package"
fi
echo "$package" >"$venv/installed"
