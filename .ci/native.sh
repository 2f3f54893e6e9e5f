#!/usr/bin/env bash
# Builds and tests the native code one way, with warnings as errors: .ci/native.sh address|thread|arm|cuda|gyp
set -euo pipefail
cd "$(dirname "$0")/.."
out=build/ci/$1

configure() {
  cmake -B "$out" -G Ninja -DSWIMBIRD_WERROR=ON --log-level=WARNING "$@" > /dev/null
}

build() {
  cmake --build "$out" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" -- --quiet
}

# These builds are for checking, and -O1 compiles them in half the time.
quick=(-DSWIMBIRD_TESTS=ON -DCMAKE_CXX_FLAGS_RELEASE=-O1)

case $1 in
  address)
    configure "${quick[@]}" -DSWIMBIRD_SANITIZE=address,undefined
    build all
    ctest --test-dir "$out" --output-on-failure
    ;;
  thread)
    configure "${quick[@]}" -DSWIMBIRD_SANITIZE=thread
    build engine_test
    # ThreadSanitizer cannot start under the address randomisation of newer kernels.
    SWIMBIRD_SOAK_REQUESTS=${SWIMBIRD_SOAK_REQUESTS:-2000} setarch -R "$out/native/test/engine_test" --gtest_brief=1
    ;;
  arm)
    configure "${quick[@]}" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
      -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
      -DSWIMBIRD_GTEST_SOURCE=/usr/src/googletest
    build ops_test
    GTEST_FILTER='*/neon' qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$out/native/test/ops/ops_test" \
      --gtest_brief=1 | tee /dev/stderr | grep -q 'PASSED  \] [1-9]'
    ;;
  cuda)
    # CUDA_HOME is a toolkit with cuBLAS. The addon must link, and still load on a host without a driver.
    headers="$PWD/node_modules/node-api-headers/include;$PWD/node_modules/node-addon-api"
    configure -DSWIMBIRD_CUDA=ON -DCMAKE_CUDA_COMPILER="$CUDA_HOME/bin/nvcc" -DCMAKE_JS_INC="$headers"
    build swimbird cpu_kernels
    SWIMBIRD_ADDON=$out/swimbird.node node dist/cli/main.js ask --model demo 'What is 12 plus 30?'
    SWIMBIRD_ADDON=$out/swimbird.node node dist/cli/main.js check --model demo
    ;;
  gyp)
    # In a copy, because node-gyp always writes to build/. CMake is hidden, as on the hosts that this is for.
    mkdir -p "$out/bin"
    cp -r binding.gyp native package.json scripts "$out"
    ln -sfn "$PWD/node_modules" "$out/node_modules"
    ln -sf /bin/false "$out/bin/cmake"
    PATH=$PWD/$out/bin:$PATH node "$out/scripts/build-native.mjs" | grep 'CMake was not found'
    SWIMBIRD_ADDON=$out/build/swimbird.node node dist/cli/main.js ask --model demo 'What is 12 plus 30?'
    ;;
  *)
    echo "unknown build: $1" >&2
    exit 2
    ;;
esac
