# What the other Compose files share. It is not run by itself.
services:
  server:
    build: {context: .., dockerfile: docker/Dockerfile}
    # A name with no value is passed on from the shell, if it is set there.
    environment:
      SWIMBIRD_API_KEY: ${SWIMBIRD_API_KEY:?set it to the key that clients must send}
      SWIMBIRD_MODEL:
      SWIMBIRD_QUANTIZATION:
      SWIMBIRD_MAX_MODEL_LEN:
      HF_TOKEN:
    volumes: ["models:/cache"]
    # A video is decoded from a temporary file, which counts in the server's memory budget.
    tmpfs: ["/tmp"]
    restart: unless-stopped
    # Longer than the server's drain. Docker's own default would kill open streams after 10 s.
    stop_grace_period: 320s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  proxy:
    image: nginx:1.30.4-alpine-slim
    entrypoint: [nginx, -e, stderr, -c, /etc/swimbird/nginx.conf]
    user: "101:101"
    ports: ["8000:8080"]
    volumes: ["./proxy/nginx.conf:/etc/swimbird/nginx.conf:ro"]
    tmpfs: ["/tmp"]
    restart: unless-stopped
    stop_grace_period: 320s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
