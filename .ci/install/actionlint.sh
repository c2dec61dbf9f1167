#!/usr/bin/env bash
# Installs actionlint, which checks the workflow in docs/ci.md, as .tools/bin/actionlint.
set -euo pipefail

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
if [ -x "$tools/bin/actionlint" ]; then
    exit 0
fi
mkdir -p "$tools/bin"

if command -v actionlint >/dev/null; then
    ln -sf "$(command -v actionlint)" "$tools/bin/actionlint"
elif command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$tools/actionlint" --override-channels -c conda-forge actionlint
    ln -sf ../actionlint/bin/actionlint "$tools/bin/actionlint"
else
    echo "error: put actionlint, or micromamba to install it with, on your PATH" >&2
    exit 1
fi
