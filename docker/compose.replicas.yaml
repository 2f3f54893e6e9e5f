# One replica for each of two GPUs, behind nginx. every-gpu.sh does the same for any number.
#   SWIMBIRD_API_KEY=... docker compose -f docker/compose.replicas.yaml up
name: swimbird

services:
  gpu0:
    extends: {file: compose.server.yaml, service: server}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]}}}

  gpu1:
    extends: {file: compose.server.yaml, service: server}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}}

  proxy:
    extends: {file: compose.server.yaml, service: proxy}
    volumes: ["./proxy/replicas.compose.conf:/etc/swimbird/replicas.conf:ro"]

volumes:
  models:
