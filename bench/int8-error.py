"""What rounding a trained vision encoder does to its model's logits: int8-error.py MODEL PICTURE...

It applies our schemes in PyTorch, so it takes models of other architectures. The decoder stays exact:
format-error.ts measures that through the real kernels. AVX2's fallback and shortened last blocks are left out.
Each picture is described in float32, and every scheme is scored on that reply.
"""

import copy
import sys
from collections.abc import Callable
from functools import partial

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, BatchFeature

Rounding = Callable[[torch.Tensor], torch.Tensor]

BLOCK = 128
REPLY_TOKENS = 64
QUESTION = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Describe this in detail."}]}]


def blocks_of(values: torch.Tensor, size: int = BLOCK) -> torch.Tensor:
    padded = torch.nn.functional.pad(values.bfloat16().float(), (0, -values.shape[-1] % size))
    return padded.reshape(*values.shape[:-1], -1, size)


def in_int8(values: torch.Tensor, rotated: bool = True, short_sums: bool = False, size: int = BLOCK) -> torch.Tensor:
    rotation = torch.ones(1, 1) if rotated else torch.eye(size)
    while len(rotation) < size:
        rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), rotation) / 2**0.5
    rotation[3 * BLOCK :] *= -1
    blocks = blocks_of(values, size) @ rotation
    scale = blocks.abs().amax(-1, keepdim=True).clamp_min(1e-30) / (90 if short_sums else 127)
    if short_sums:
        scale = torch.maximum(scale, blocks.unflatten(-1, (-1, 16)).norm(dim=-1).amax(-1, keepdim=True) / 179)
    return torch.matmul((blocks / scale).round() * scale, rotation.T).flatten(-2)[..., : values.shape[-1]]


def in_int4(values: torch.Tensor) -> torch.Tensor:
    blocks = blocks_of(values)
    scale = blocks.abs().amax(-1, keepdim=True).clamp_min(1e-30) / 120
    sets = (blocks / scale).unflatten(-1, (-1, 16))
    extreme = sets.gather(-1, sets.abs().argmax(-1, keepdim=True))
    sizes = ((extreme.abs() / 8).round() + torch.tensor([0, -1, 1, 2])).clamp_min(1)
    factors = sizes.copysign(extreme).clamp(-16, 15)[..., None]
    tried = (sets[..., None, :] / factors).round().clamp(-7, 8) * factors
    best = (tried - sets[..., None, :]).square().sum(-1, keepdim=True).argmin(-2, keepdim=True)
    rounded: torch.Tensor = tried.take_along_dim(best, -2).flatten(-3) * scale
    return rounded.flatten(-2)[..., : values.shape[-1]]


# How each rounds weights, and how it rounds inputs.
SCHEMES: dict[str, tuple[Rounding, Rounding]] = {
    "int8": (in_int8, in_int8),
    "int8 on AVX-512": (partial(in_int8, size=512), partial(in_int8, size=512)),
    "int8 on AVX2": (partial(in_int8, short_sums=True), partial(in_int8, short_sums=True)),
    "int4": (in_int4, partial(in_int8, rotated=False)),
}


def with_rounded_encoder(model: torch.nn.Module, weights: Rounding, inputs: Rounding) -> torch.nn.Module:
    model = copy.deepcopy(model)
    for name, layer in model.named_modules():
        in_decoder = any(part in name for part in ("text_model", "language_model", "lm_head"))
        if isinstance(layer, torch.nn.Linear) and not in_decoder:
            layer.weight.data = weights(layer.weight.data)
            layer.register_forward_pre_hook(lambda _, arguments: inputs(arguments[0]))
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
        ours = log_probabilities(with_rounded_encoder(model, *scheme), examples)
        divergence = (exact.exp() * (exact - ours)).sum(-1).mean()
        same = (ours.argmax(-1) == exact.argmax(-1)).float().mean()
        print(f"{label}: KL {divergence:.4f}, same best token {same:.1%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
