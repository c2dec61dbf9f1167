#!/usr/bin/env bash
# Unpacks Docker Engine into .tools/docker and Compose into .tools/compose. No service is installed:
# the tests start an engine of their own. .tools/debian.tar stands in for the default image's base.
set -euo pipefail

tools="$(cd "$(dirname "$0")/../.." && pwd)/.tools"
mkdir -p "$tools"
# It brings the programs that the engine calls, and the package lists.
bash "$(dirname "$0")/sandboxes.sh"
work="$(mktemp -d "$tools/unpacking.XXXXXX")"
trap 'rm -rf "$work"' EXIT
cd "$work"

if [ ! -x "$tools/docker/usr/sbin/dockerd" ]; then
    apt-get download -qq -o APT::Sandbox::User=root docker.io containerd runc tini
    for package in *.deb; do
        dpkg-deb -x "$package" docker
    done
    rm -rf "$tools/docker"
    mv docker "$tools/docker"
fi

if [ ! -x "$tools/compose/bin/docker-compose" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "error: put micromamba on your PATH, to install Docker Compose with" >&2
        exit 1
    fi
    micromamba create -q -y -p "$tools/compose" --override-channels -c conda-forge docker-compose
fi

if [ ! -f "$tools/debian.tar" ]; then
    mmdebstrap --quiet --variant=minbase bookworm debian.tar
    mv debian.tar "$tools"
fi
