"""Compares a running server's greedy replies with transformers on the same checkpoint.

    swimbird serve --model DIR &
    python test/checkpoint/compare-transformers.py DIR photo.jpg other.png

It asks once without a picture and once about each. transformers then follows the server's tokens,
feeding back its own latent vectors, so a near tie at one step does not hide the steps after it.
"""

import argparse
import base64
import io
import json
import os
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image, ImageCms, ImageOps
from transformers import AutoProcessor, Qwen2VLImageProcessor, Qwen3VLForConditionalGeneration


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("pictures", type=Path, nargs="*")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--question", default="Describe the picture.")
    parser.add_argument("--system-prompt-file", type=Path, help="default: the checkpoint's, or a plain one")
    parser.add_argument("--max-tokens", type=int, default=48)
    parser.add_argument("--tolerance", type=float, default=0.25, help="for log-probabilities, in nats")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    return parser.parse_args()


def conversation(arguments: argparse.Namespace, picture: Path | None) -> list[dict[str, Any]]:
    system_file = arguments.system_prompt_file or arguments.checkpoint / "system_prompt.txt"
    given = arguments.system_prompt_file is not None or system_file.exists()
    system = system_file.read_text(encoding="utf-8-sig") if given else "You are a helpful assistant."
    content: list[dict[str, Any]] = [{"type": "text", "text": arguments.question}]
    if picture is not None:
        url = "data:image/*;base64," + base64.b64encode(picture.read_bytes()).decode()
        content.insert(0, {"type": "image_url", "image_url": {"url": url}})
    return [{"role": "system", "content": system}, {"role": "user", "content": content}]


def ask_server(arguments: argparse.Namespace, messages: list[dict[str, Any]]) -> Any:
    body = {
        "messages": messages,
        "max_tokens": arguments.max_tokens,
        "temperature": 0,
        "repetition_penalty": 1,
        "logprobs": True,
        "return_token_ids": True,
    }
    headers = {"content-type": "application/json"}
    if key := os.environ.get("SWIMBIRD_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    request = urllib.request.Request(f"{arguments.url}/v1/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def open_picture(path: Path) -> Image.Image:
    """Upright, in sRGB and on white."""
    stored = ImageOps.exif_transpose(Image.open(path))
    picture = stored.convert("RGBA")
    if stored.mode in ("RGB", "RGBA") and (profile := stored.info.get("icc_profile")):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        ImageCms.profileToProfile(picture, source, ImageCms.createProfile("sRGB"), inPlace=True)
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def follow(model: Any, inputs: Any, tokens: list[int]) -> Iterator[tuple[float, float | None]]:
    """For each token: how far it falls short of the best choice, and its log-probability if it is text."""
    config = model.config
    start, step, end = (getattr(config, key, None) for key in ("latent_start_id", "latent_id", "latent_end_id"))
    budget = 2 * getattr(config, "max_latent_token", 32)
    length = inputs["input_ids"].shape[1]
    output = model.model(**inputs, use_cache=True, cache_position=torch.arange(length, device=model.device))
    span_length: int | None = None
    for position, token in enumerate(tokens, length):
        hidden = output.last_hidden_state[:, -1:]
        logprobs = model.lm_head(hidden)[0, 0].float().log_softmax(-1)
        fed = model.get_input_embeddings()(torch.tensor([[token]], device=model.device))
        chosen = logprobs[token]
        if span_length is None:
            span_length = 0 if token == start else None
        elif token == end:
            chosen = logprobs.max() if span_length == budget else chosen
            span_length = None
        else:
            chosen = logprobs[torch.arange(len(logprobs), device=model.device) != end].max()
            fed = hidden
            span_length += 1
        yield float(logprobs.max() - chosen), None if token in (start, step, end) else float(chosen)
        output = model.model(
            inputs_embeds=fed,
            past_key_values=output.past_key_values,
            use_cache=True,
            cache_position=torch.tensor([position], device=model.device),
        )


def compare(arguments: argparse.Namespace, model: Any, processor: Any, picture: Path | None) -> bool:
    name = picture.name if picture else "(no picture)"
    messages = conversation(arguments, picture)
    reply = ask_server(arguments, messages)
    text = processor.tokenizer.apply_chat_template(
        messages, chat_template=processor.chat_template, add_generation_prompt=True, tokenize=False
    )
    inputs = processor(text=[text], images=[open_picture(picture)] if picture else None, return_tensors="pt")
    if inputs["input_ids"][0].tolist() != reply["prompt_token_ids"]:
        print(f"FAIL {name}: the prompts differ")
        return False

    choice = reply["choices"][0]
    steps = list(follow(model, inputs.to(model.device), choice["token_ids"]))
    before_end = steps[:-1] if choice["finish_reason"] == "stop" else steps
    expected = [logprob for _, logprob in before_end if logprob is not None]
    entries = choice["logprobs"]["content"]
    errors = [abs(entry["logprob"] - logprob) for entry, logprob in zip(entries, expected, strict=True)]
    shortfalls = [shortfall for shortfall, _ in steps]
    passed = all(value <= arguments.tolerance for value in errors + shortfalls)  # NaN fails too
    print(
        f"{'ok  ' if passed else 'FAIL'} {name}: {len(reply['prompt_token_ids'])} prompt tokens, "
        f"{shortfalls.count(0)} of {len(steps)} steps agree ({choice['latent_length']} latent), "
        f"largest shortfall {max(shortfalls):.3f}, largest log-probability error {max(errors, default=0):.3f}"
    )
    return passed


@torch.inference_mode()
def main() -> int:
    arguments = parse_arguments()
    model: Any = Qwen3VLForConditionalGeneration.from_pretrained(arguments.checkpoint, dtype=arguments.dtype)
    model.to(arguments.device)
    processor = AutoProcessor.from_pretrained(arguments.checkpoint)
    # The model's training resized with Pillow. transformers 5 has another name for the processor that does.
    pillow = getattr(transformers, "Qwen2VLImageProcessorPil", Qwen2VLImageProcessor)
    processor.image_processor = pillow.from_pretrained(arguments.checkpoint)
    results = [compare(arguments, model, processor, picture) for picture in [None, *arguments.pictures]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
