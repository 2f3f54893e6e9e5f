#!/usr/bin/env bash
# Runs Compose with a replica for each GPU of this host, behind nginx. GPUS=0,2 takes only those.
#   SWIMBIRD_API_KEY=... docker/every-gpu.sh up
set -euo pipefail
cd "$(dirname "$0")/.."

# A Compose file cannot count GPUs, so one is written here. A UUID names the same card after any reboot.
if ! uuids=$(nvidia-smi --query-gpu=uuid --format=csv,noheader ${GPUS:+--id="$GPUS"}) || [[ $uuids != GPU-* ]]; then
  echo "every-gpu.sh: nvidia-smi lists no GPU. Is NVIDIA's driver installed? $uuids" >&2
  exit 1
fi
mapfile -t gpus <<< "$uuids"
out=build/compose
mkdir -p "$out"

{
  grep '^resolver' docker/proxy/replicas.compose.conf
  for index in "${!gpus[@]}"; do sed -n "s/^server gpu0:/server gpu$index:/p" docker/proxy/replicas.compose.conf; done
} > "$out/replicas.conf"
# nginx is not root.
chmod a+r "$out/replicas.conf"

{
  cat << YAML
name: swimbird
volumes: {models: {}}
services:
  proxy:
    extends: {file: ../../docker/compose.server.yaml, service: proxy}
    volumes: ["./replicas.conf:/etc/swimbird/replicas.conf:ro"]
    # nginx reads its list once, so a change of length must make a new container.
    labels: {swimbird.replicas: "${#gpus[@]}"}
YAML
  for index in "${!gpus[@]}"; do
    cat << YAML
  gpu$index:
    extends: {file: ../../docker/compose.server.yaml, service: server}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["${gpus[index]}"], capabilities: [gpu]}]}}}
YAML
  done
} > "$out/compose.yaml"

# The project's folder is the written file's, where Compose would not find docker/.env.
settings=()
if [[ -f docker/.env ]]; then settings=(--env-file docker/.env); fi
# A replica that is no longer listed would keep its GPU.
COMPOSE_REMOVE_ORPHANS=true exec docker compose "${settings[@]}" --file "$out/compose.yaml" "$@"
