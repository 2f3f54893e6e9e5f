"""Compares a running server's prompt ids with those of transformers, for tools, calls and pictures in results.

python test/chat/compare_template.py CHECKPOINT URL, where the checkpoint has Qwen3-VL's own template and tokenizer.
"""

import base64
import io
import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

from PIL import Image
from transformers import AutoTokenizer

SIDE = 256
PADS = (SIDE // 32) ** 2
Json = dict[str, Any]


def picture() -> Json:
    file = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE), "red").save(file, "PNG")
    return {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()},
    }


def function(name: str, **fields: Any) -> Json:
    return {"type": "function", "function": {"name": name, **fields}}


def conversations() -> dict[str, Json]:
    box = {"type": "object", "properties": {"box": {"type": "array", "items": {"type": "number", "maximum": 0.5}}}}
    tools = [function("zoom", description='Agrandit <l\'image> & "plus"\n鸟', parameters=box), function("now")]
    zoom = {"id": "1", **function("zoom", arguments={"box": [1.0, 2e-07, 12345678901234567890], "why": "é, <b>"})}
    now = {"id": "2", **function("now", arguments={})}
    system = {"role": "system", "content": "Be brief."}
    user = {"role": "user", "content": [picture(), {"type": "text", "text": "What is this?"}]}
    results = [
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "Closer:"}, picture()]},
        {"role": "tool", "tool_call_id": "2", "content": "12:00"},
    ]
    calls = [user, {"role": "assistant", "content": "Wait.", "tool_calls": [zoom, now]}, *results]
    return {
        "tools": {"messages": [user], "tools": tools},
        "tools and a system message": {"messages": [system, user], "tools": tools},
        "a call alone": {"messages": [user, {"role": "assistant", "content": "", "tool_calls": [now]}, results[1]]},
        "calls and pictures in results": {"messages": calls, "tools": tools},
        "numbered pictures": {"messages": [*calls, user], "chat_template_kwargs": {"add_vision_id": True}},
        "no generation prompt": {"messages": [system, user], "add_generation_prompt": False},
        "a message to continue": {
            "messages": [user, {"role": "assistant", "content": "It is a"}],
            "add_generation_prompt": False,
            "continue_final_message": True,
        },
    }


def on_the_wire(value: Any) -> Any:
    """Arguments travel as JSON text, which clients write without spaces."""
    if isinstance(value, dict):
        return {
            k: json.dumps(v, separators=(",", ":")) if k == "arguments" else on_the_wire(v) for k, v in value.items()
        }
    return [on_the_wire(item) for item in value] if isinstance(value, list) else value


def main(checkpoint: str, url: str) -> bool:
    tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint)
    template = json.loads(Path(checkpoint, "chat_template.json").read_bytes())["chat_template"]
    same = []
    for name, request in conversations().items():
        options = {"add_generation_prompt": True, **request, **request.get("chat_template_kwargs", {})}
        text = tokenizer.apply_chat_template(options.pop("messages"), chat_template=template, tokenize=False, **options)
        expected = tokenizer.encode(text.replace("<|image_pad|>", "<|image_pad|>" * PADS))
        body = json.dumps({**on_the_wire(request), "default_system_prompt": False}).encode()
        with urllib.request.urlopen(f"{url}/tokenize", body) as reply:
            same.append(json.load(reply)["tokens"] == expected)
        print("same" if same[-1] else "DIFFERENT", len(expected), name)
    return all(same)


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
