#!/usr/bin/env bash
# Installs Node.js 24, on which the JavaScript bridge is tested, as .tools/node/bin/node.
set -euo pipefail

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
if [ -x "$tools/node/bin/node" ]; then
    exit 0
fi
if ! command -v micromamba >/dev/null; then
    echo "error: put micromamba on your PATH, to install Node.js with" >&2
    exit 1
fi
mkdir -p "$tools"
micromamba create -q -y -p "$tools/node" --override-channels -c conda-forge "nodejs=24"
