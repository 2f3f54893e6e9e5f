"""Checks the `openai` Python SDK against a real server, which it starts and stops.

Run `python test/sdk/openai_python.py` with the packages of requirements.txt, after `npm install`.
"""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any, Literal

import openai
import pydantic

ROOT = Path(__file__).parents[2]
KIT = ROOT / "test/fixtures/conformance"
SERVE = ["node", "--import", "tsx", "src/cli/main.ts", "serve", "--port", "0", "--threads", "1", "--api-key", "key"]


def recorded_case(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    case = next(case for case in json.loads((KIT / "cases.json").read_text()) if case["name"] == name)
    image = case["request"]["messages"][0]["content"][0]["image_url"]
    image["url"] = "data:image/png;base64," + base64.b64encode((KIT / image["url"]).read_bytes()).decode()
    return case["request"], case["expect"]


def refusal(client: openai.OpenAI, **request: Any) -> openai.APIStatusError:
    try:
        client.chat.completions.create(**request)
    except openai.APIStatusError as error:
        return error
    raise AssertionError("the request was served")


def check(client: openai.OpenAI) -> None:
    request, expected = recorded_case("end of sequence")
    request |= {"model": client.models.list().data[0].id, "temperature": 0, "logprobs": True}

    whole = client.chat.completions.create(**request, extra_body={"return_token_ids": True})
    choice = whole.choices[0]
    assert choice.token_ids == expected["token_ids"]
    assert choice.latent_length == sum(span["length"] for span in expected["spans"]) > 0
    assert choice.message.content

    chunks = [chunk.choices[0] for chunk in client.chat.completions.create(**request, stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == choice.message.content
    assert chunks[-1].reasoning_mode == choice.reasoning_mode

    with client.chat.completions.stream(**request, n=2, stream_options={"include_usage": True}) as stream:
        final = stream.get_final_completion()
    assert [each.message.content for each in final.choices] == [choice.message.content] * 2
    assert [each.logprobs.content for each in final.choices] == [choice.logprobs.content] * 2
    assert final.usage.completion_tokens == 2 * whole.usage.completion_tokens

    raw = {"model": request["model"], "prompt": "the red sign", "temperature": 0, "max_tokens": 12}
    streamed = "".join(chunk.choices[0].text for chunk in client.completions.create(**raw, stream=True))
    assert streamed == client.completions.create(**raw).choices[0].text

    too_long = {"messages": [{"role": "user", "content": "a b " * 20_000}]}
    assert refusal(client, **request | too_long).code == "context_length_exceeded"
    assert isinstance(refusal(client.with_options(api_key="wrong"), **request), openai.AuthenticationError)
    oversized = {"messages": [{"role": "user", "content": "a" * 20_000_000}]}
    assert refusal(client, **request | oversized).status_code == 413


class Verdict(pydantic.BaseModel):
    even: bool
    colour: Literal["red", "green"]


def check_schemas_and_tools(client: openai.OpenAI) -> None:
    """The weights are random, so each reply is made to answer at once."""
    question = {"role": "user", "content": "the red sign"}
    chat = {"model": "swimbird", "messages": [question], "reasoning_effort": "none"}
    assert isinstance(client.chat.completions.parse(**chat, response_format=Verdict).choices[0].message.parsed, Verdict)

    tools = [openai.pydantic_function_tool(Verdict)]
    forced = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    with client.chat.completions.stream(**chat, **forced) as chunks:
        message = chunks.get_final_completion().choices[0].message
    [call] = message.tool_calls
    assert isinstance(call.function.parsed_arguments, Verdict)
    history = [question, message, {"role": "tool", "tool_call_id": call.id, "content": "noted"}]
    assert client.chat.completions.create(**chat | {"messages": history}, tools=tools, max_tokens=2).choices

    request = {"model": "swimbird", "input": [question], "reasoning": {"effort": "none"}}
    with client.responses.stream(**request, text_format=Verdict) as events:
        text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
        assert events.get_final_response().output_parsed == Verdict.model_validate_json(text)
    with client.responses.stream(**request, **forced) as events:
        [item] = events.get_final_response().output
    assert isinstance(item.parsed_arguments, Verdict)
    items = [question, item, {"type": "function_call_output", "call_id": item.call_id, "output": "noted"}]
    assert client.responses.create(**request | {"input": items}, max_output_tokens=2).usage.output_tokens > 0


def main() -> None:
    command = [*SERVE, "--max-body-mib", "1", "--model", str(KIT / "checkpoint")]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0) as client:
                check(client)
                check_schemas_and_tools(client)
        finally:
            server.terminate()
            server.communicate()
    print(f"openai {openai.__version__}: passed")


if __name__ == "__main__":
    main()
