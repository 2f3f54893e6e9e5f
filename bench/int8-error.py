"""What the int8 scheme does to a trained vision-language model's logits: int8-error.py MODEL PICTURE...

It applies the scheme in PyTorch, so it takes models of other architectures, and it does not run our kernels.
It leaves out the fallback that AVX2 has for matrices with many large outliers.
Each picture is described in float32, and every scheme is scored on that reply.
"""

import copy
import sys
from dataclasses import dataclass

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, BatchFeature

REPLY_TOKENS = 64
QUESTION = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Describe this in detail."}]}]


@dataclass
class Scheme:
    block: int = 128
    rotated: bool = True
    short_sums: bool = False
    encoder: bool = True


SCHEMES = {
    "ours": Scheme(),
    "ours on AVX2": Scheme(short_sums=True),
    "ours, with an exact encoder": Scheme(encoder=False),
    "ours, without the rotation": Scheme(rotated=False),
    "plain blocks of 32, with an exact encoder": Scheme(block=32, rotated=False, encoder=False),
}


def scales(blocks: torch.Tensor, short_sums: bool) -> torch.Tensor:
    largest = blocks.abs().amax(-1, keepdim=True)
    if not short_sums:
        return largest / 127
    longest = blocks.unflatten(-1, (-1, 16)).square().sum(-1).amax(-1, keepdim=True).sqrt()
    return torch.maximum(largest / 90, longest / 179)


def rounded(values: torch.Tensor, scheme: Scheme) -> torch.Tensor:
    """The values as their int8 blocks stand for them."""
    rotation = torch.ones(1, 1) if scheme.rotated else torch.eye(scheme.block)
    while len(rotation) < scheme.block:
        rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), rotation) / 2**0.5
    width = values.shape[-1]
    padded = torch.nn.functional.pad(values.bfloat16().float(), (0, -width % scheme.block))
    blocks = padded.unflatten(-1, (-1, scheme.block)) @ rotation
    scale = scales(blocks, scheme.short_sums).clamp_min(1e-30)
    return torch.matmul((blocks / scale).round() * scale, rotation).flatten(-2)[..., :width]


def quantized(model: torch.nn.Module, scheme: Scheme) -> torch.nn.Module:
    model = copy.deepcopy(model)
    for name, layer in model.named_modules():
        in_decoder = any(part in name for part in ("text_model", "language_model", "lm_head"))
        if isinstance(layer, torch.nn.Linear) and (in_decoder or scheme.encoder):
            layer.weight.data = rounded(layer.weight.data, scheme)
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0], scheme))
    return model


def log_probabilities(model: torch.nn.Module, examples: list[BatchFeature]) -> torch.Tensor:
    logits = [model(**example, logits_to_keep=REPLY_TOKENS).logits[0] for example in examples]
    return torch.cat(logits).log_softmax(-1)


@torch.no_grad()
def main(name: str, *pictures: str) -> None:
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    prompt = processor.apply_chat_template(QUESTION, add_generation_prompt=True)
    examples = [processor(text=prompt, images=[Image.open(p).convert("RGB")], return_tensors="pt") for p in pictures]
    for example in examples:
        ids = model.generate(**example, do_sample=False, min_new_tokens=REPLY_TOKENS, max_new_tokens=REPLY_TOKENS)
        example.update(input_ids=ids[:, :-1], attention_mask=torch.ones_like(ids[:, :-1]))
    exact = log_probabilities(model, examples)
    for label, scheme in SCHEMES.items():
        ours = log_probabilities(quantized(model, scheme), examples)
        divergence = (exact.exp() * (exact - ours)).sum(-1).mean()
        same = (ours.argmax(-1) == exact.argmax(-1)).float().mean()
        print(f"{label}: KL {divergence:.4f}, same best token {same:.1%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
