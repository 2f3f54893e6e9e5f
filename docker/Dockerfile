# docker build -f docker/Dockerfile -t swimbird:cuda .
# docker build -f docker/Dockerfile -t swimbird:cpu --build-arg BACKEND=cpu .
ARG BACKEND=cuda
# Each base is Debian or Ubuntu. The first has Node and npm under /usr/local.
ARG NODE_IMAGE=node:24.19.0-bookworm-slim
ARG CUDA_TOOLKIT_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04
ARG CUDA_RUNTIME_IMAGE=nvidia/cuda:13.0.2-base-ubuntu24.04

FROM ${NODE_IMAGE} AS node


FROM ${NODE_IMAGE} AS toolchain-cpu

FROM ${CUDA_TOOLKIT_IMAGE} AS toolchain-cuda
COPY --from=node /usr/local/ /usr/local/

FROM toolchain-${BACKEND} AS build
RUN apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ccache cmake g++ make > /dev/null
WORKDIR /source
COPY . .
ARG BACKEND
# A build sees no GPU, so it names them: A100, A10, L4 and L40S, H100 and H200, B200, RTX 50.
ARG CUDAARCHS="80-real;86-real;89-real;90-real;100-real;120"
ARG CMAKE_BUILD_PARALLEL_LEVEL
RUN --mount=type=cache,target=/root/.npm --mount=type=cache,target=/root/.cache/ccache \
    docker/build.sh "$BACKEND" /opt/swimbird


FROM ${NODE_IMAGE} AS runtime-cpu

FROM ${CUDA_RUNTIME_IMAGE} AS runtime-cuda
COPY --from=node /usr/local/bin/node /usr/local/bin/node
ENV LD_LIBRARY_PATH=/opt/swimbird/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
# The server checks the driver itself, and names both the version found and the version needed.
ENV NVIDIA_DISABLE_REQUIRE=true

FROM runtime-${BACKEND}
RUN apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ffmpeg tini > /dev/null && \
    rm -rf /var/lib/apt/lists/* && \
    install -d -o 1000 -g 1000 /cache
COPY --from=build /opt/swimbird /opt/swimbird
USER 1000:1000
ARG BACKEND
# With `auto`, a CUDA container that was given no GPU would quietly serve from the CPU.
ENV SWIMBIRD_DEVICE=$BACKEND
ENV NODE_ENV=production
ENV PATH=/opt/swimbird/bin:$PATH
ENV HF_HOME=/cache
ENV SWIMBIRD_HOST=0.0.0.0
ENV SWIMBIRD_PORT=8000
VOLUME /cache
EXPOSE 8000
# The first start downloads 17 GB. Failures in the start period do not count, and one success ends it.
HEALTHCHECK --start-period=60m --interval=10s --timeout=5s --retries=3 CMD ["node", "/opt/swimbird/health.mjs"]
# Process 1 ignores a signal that it has no handler for, so tini takes that place and passes SIGTERM on.
ENTRYPOINT ["tini", "--", "swimbird"]
CMD ["serve"]
