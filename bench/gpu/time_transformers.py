"""Times transformers on the same checkpoint, and cuDNN's attention as a yardstick. Prints JSON.

Usage: time_transformers.py CHECKPOINT DEVICE PHOTO_SIZE LARGEST_SIZE
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoProcessor, Qwen3VLForConditionalGeneration

DECODE_STEPS = 32


def milliseconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The mean of `repeats` calls, after one to warm up."""
    wait: Callable[[], None] = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    work()
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - start) / repeats * 1000


def generate(model: Any, processor: Any, picture: Image.Image | None, batch: int, tokens: int) -> None:
    """Preprocessing is included, as it is for the server. HTTP and JPEG decoding are not."""
    content = [*([{"type": "image"}] if picture else []), {"type": "text", "text": "Describe the picture in detail."}]
    messages = [{"role": "system", "content": "Same on both."}, {"role": "user", "content": content}]
    text = processor.tokenizer.apply_chat_template(
        messages, chat_template=processor.chat_template, add_generation_prompt=True, tokenize=False
    )
    inputs = processor(text=[text] * batch, images=[picture] if picture else None, return_tensors="pt")
    model.generate(
        **inputs.to(model.device), min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False, use_cache=True
    )


def noise_picture(size: str) -> Image.Image:
    width, height = map(int, size.split("x"))
    return Image.frombytes("RGB", (width, height), os.urandom(3 * width * height))


def cudnn_teraflops(patches: int) -> float:
    query, key, value = torch.randn(3, 1, 16, patches, 72, device="cuda", dtype=torch.bfloat16)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        elapsed = milliseconds(lambda: torch.nn.functional.scaled_dot_product_attention(query, key, value), 10)
    return 4 * 16 * 72 * patches**2 / elapsed / 1e9


@torch.inference_mode()
def main(checkpoint: str, device: str, photo: str, largest: str) -> None:
    model: Any = Qwen3VLForConditionalGeneration.from_pretrained(checkpoint, dtype="bfloat16")
    processor = AutoProcessor.from_pretrained(checkpoint)
    model.to(device)

    def elapsed(picture: Image.Image | None, batch: int, tokens: int) -> float:
        return milliseconds(partial(generate, model, processor, picture, batch, tokens))

    def step(batch: int) -> float:
        return (elapsed(None, batch, 1 + DECODE_STEPS) - elapsed(None, batch, 1)) / DECODE_STEPS

    figures = {
        "step_ms": step(1),
        "step_of_8_ms": step(8),
        "photo_ms": elapsed(noise_picture(photo), 1, 1),
        "largest_ms": elapsed(noise_picture(largest), 1, 1),
    }
    kernels = {}
    try:
        for patches in (8160, 50176) if device == "cuda" else ():
            kernels[f"encoder attention, {patches} (TFLOP/s)"] = cudnn_teraflops(patches)
    except RuntimeError as error:
        print(f"cuDNN attention did not run: {error}", file=sys.stderr)
    print(json.dumps({"figures": figures, "kernels": kernels}))


if __name__ == "__main__":
    main(*sys.argv[1:])
