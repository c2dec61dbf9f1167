#!/usr/bin/env bash
# Installs what the backends' tests run on: bubblewrap, Podman with Compose and its network
# tools, and what images are made with.
set -euo pipefail

missing=()
for package in bubblewrap podman runc busybox-static podman-compose netavark aardvark-dns iptables \
    ca-certificates iproute2 mmdebstrap; do
    if ! dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed"; then
        missing+=("$package")
    fi
done
if [ "${#missing[@]}" -eq 0 ]; then
    exit 0
fi

as_root=()
if [ "$(id -u)" -ne 0 ]; then
    as_root=(sudo)
fi
# The lock timeout lets other install scripts finish with apt first.
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
