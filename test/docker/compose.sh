#!/usr/bin/env bash
# Has Compose validate and resolve its files. That needs no Docker engine.
set -euo pipefail
cd "$(dirname "$0")/../../docker"

# Stand-ins for a host that has GPU_COUNT cards, and for Docker's way to its Compose plug-in.
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
cat > "$tools/nvidia-smi" << 'SH'
#!/bin/sh
seq -f 'GPU-%08g-0000-0000-0000-000000000000' "$GPU_COUNT"
SH
cat > "$tools/docker" << 'SH'
#!/bin/sh
shift && exec docker-compose "$@"
SH
chmod +x "$tools"/*
PATH=$tools:$PATH

check() {
  local servers=$1 refusal
  shift
  if refusal=$(env -u SWIMBIRD_API_KEY "$@" config 2>&1) || [[ $refusal != *SWIMBIRD_API_KEY* ]]; then
    echo "$* does not ask for an API key: $refusal" >&2
    exit 1
  fi
  SWIMBIRD_API_KEY=secret "$@" config --format json | node ../test/docker/resolved-compose.mjs "$servers"
  echo "$* is valid"
}

check 1 docker compose --file compose.yaml
check 2 docker compose --file compose.replicas.yaml
for count in 1 8; do check $count env GPU_COUNT=$count ./every-gpu.sh; done
grep 'lists no GPU' <(GPU_COUNT=0 ./every-gpu.sh config 2>&1)
