"""Compares a wrapped decoder, through HTTP, with the original in transformers: compare.py ORIGINAL WRAPPED

transformers follows the server's greedy tokens in float32, so a near tie at one step does not hide the steps after it.
"""

import json
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
QUESTIONS = json.loads((HERE / "questions.json").read_text())[:8]
REPLY_TOKENS = 24


@dataclass
class Format:
    flags: list[str]
    most_divergence: float
    least_agreement: float


FORMATS = {
    "exact": Format([], 0.001, 0.96),
    "int8": Format(["--quantization", "int8"], 0.02, 0.9),
    "int4": Format(["--quantization", "int4"], 0.22, 0.7),
}


@contextmanager
def serving(checkpoint: str, flags: list[str]) -> Iterator[str]:
    command = ["node", str(HERE / "../../dist/cli/main.js"), "serve", "--port", "0", "--device", "cpu"]
    with subprocess.Popen([*command, "--model", checkpoint, *flags], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def conversation(question: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": "Be helpful."}, {"role": "user", "content": question}]


def ask(url: str, question: str) -> Any:
    body = {
        "messages": conversation(question),
        "temperature": 0,
        "min_tokens": REPLY_TOKENS,
        "max_tokens": REPLY_TOKENS,
        "logprobs": True,
        "top_logprobs": 20,
        "return_token_ids": True,
    }
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=300) as response:
        return json.load(response)


def compare(model: Any, tokenizer: Any, question: str, reply: Any) -> list[tuple[float, bool]]:
    """For each step: the KL from the original, over the listed tokens and the rest, and whether both chose alike."""
    text = tokenizer.apply_chat_template(conversation(question), add_generation_prompt=True, tokenize=False)
    prompt, choice = tokenizer(text)["input_ids"], reply["choices"][0]
    assert reply["prompt_token_ids"] == prompt, question
    tokens = choice["token_ids"]
    assert choice["message"]["content"].strip() == tokenizer.decode(tokens).strip(), question
    original = model(torch.tensor([prompt + tokens[:-1]]), logits_to_keep=REPLY_TOKENS).logits[0].double().softmax(-1)

    steps = []
    for token, entry, expected in zip(tokens, choice["logprobs"]["content"], original, strict=True):
        listed = [(tokenizer(top["token"])["input_ids"], top["logprob"]) for top in entry["top_logprobs"]]
        whole = {ids[0]: logprob for ids, logprob in listed if len(ids) == 1}
        ours, theirs = with_rest(torch.tensor(list(whole.values())).double().exp()), with_rest(expected[list(whole)])
        steps.append((float((ours * (ours / theirs).log()).sum()), token == int(expected.argmax())))
    return steps


def with_rest(probabilities: torch.Tensor) -> torch.Tensor:
    return torch.cat([probabilities, (1 - probabilities.sum(0, keepdim=True)).clamp_min(1e-6)])


@torch.inference_mode()
def main(original: str, wrapped: str) -> int:
    model = AutoModelForCausalLM.from_pretrained(original, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(original)
    failures = 0
    for name, weights in FORMATS.items():
        with serving(wrapped, weights.flags) as url, ThreadPoolExecutor(len(QUESTIONS)) as pool:
            replies = list(pool.map(partial(ask, url), QUESTIONS))
        steps = [step for pair in zip(QUESTIONS, replies, strict=True) for step in compare(model, tokenizer, *pair)]
        divergence, agreement = (sum(values) / len(steps) for values in zip(*steps, strict=True))
        passed = divergence <= weights.most_divergence and agreement >= weights.least_agreement
        failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {name}: KL {divergence:.5f}, same token {agreement:.1%} of {len(steps)}")
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
