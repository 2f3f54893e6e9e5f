#!/usr/bin/env bash
# Compares the built server with transformers on trained weights, SmolLM2-135M, which it downloads (270 MB).
# SWIMBIRD_VENV has the requirements of train/. The wrapped checkpoint is left in build/trained/smol-135m.
set -euo pipefail
cd "$(dirname "$0")/../.."
bin=${SWIMBIRD_VENV:-train/.venv}/bin
out=build/trained

"$bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct config.json tokenizer.json tokenizer_config.json \
  model.safetensors --local-dir "$out/original" --quiet > /dev/null
node bench/wrap-decoder.mjs "$out/original" "$out/smol-135m"
"$bin/python" test/trained/compare.py "$out/original" "$out/smol-135m"
