#!/usr/bin/env bash
# Installs the agent CLIs that the real tests drive, as links in .tools/bin. The Claude Code and
# Codex CLIs come with their Python packages.
set -euo pipefail

packages=(@github/copilot@1.0.102 opencode-ai@1.19.5)

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
mkdir -p "$tools/agents" "$tools/bin"
cd "$tools/agents"

if [ "$(cat installed 2>/dev/null)" != "${packages[*]}" ]; then
    npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel error "${packages[@]}"
    echo "${packages[*]}" >installed
fi
# The native programs, so that the tests need no Node.js on their PATH.
ln -sf ../agents/node_modules/@github/copilot-*/copilot "$tools/bin/copilot"
ln -sf ../agents/node_modules/opencode-ai/bin/opencode.exe "$tools/bin/opencode"

# OpenCode's skill tool needs ripgrep, and would download it.
if ! command -v rg >/dev/null; then
    as_root=()
    if [ "$(id -u)" -ne 0 ]; then
        as_root=(sudo)
    fi
    # The lock timeout lets other install scripts finish with apt first.
    apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends ripgrep >/dev/null
fi
if [ ! -e "$tools/bin/rg" ]; then
    ln -sf "$(command -v rg)" "$tools/bin/rg"
fi
