"""`midturn.testing`, which users test their own agents with."""

import asyncio
from contextlib import suppress

import aiohttp
import pytest
from claude_agent_sdk import AssistantMessage, ClaudeSDKClient, ClaudeSDKError, query

from midturn.testing import Call, Drop, Fail, Say, ScriptedModel, Stop, Thinking, Usage


async def test_cli_inherits_no_credential_and_no_config(monkeypatch):
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_USE_BEDROCK"):
        monkeypatch.setenv(name, "inherited")
    async with ScriptedModel([Call("Bash", {"command": "env"})]) as model:
        options = model.options(tools=["Bash"], allowed_tools=["Bash"])
        async for _ in query(prompt="hello", options=options):
            pass
    environment = model.requests[1].text
    assert f"CLAUDE_CONFIG_DIR={options.cwd}" in environment
    assert not [text for text in ("inherited", "AUTH_TOKEN", "BEDROCK") if text in environment]


async def test_failure_in_a_script_fails_the_test():
    async def run():
        async with ScriptedModel(lambda request: 1 / 0) as model:
            async for _ in query(prompt="hello", options=model.options()):
                pass

    with pytest.raises(ZeroDivisionError):
        await run()


async def test_waiting_for_a_request_that_never_comes_says_so():
    async with ScriptedModel() as model:
        with pytest.raises(AssertionError, match="did not get 'stop'"):
            await model.heard("stop", timeout=0.01)


async def messages_of(model, **options):
    messages = []
    with suppress(ClaudeSDKError):
        async for message in query(prompt="hello", options=model.options(**options)):
            messages.append(message)
    return messages


async def test_cli_reads_thinking_slow_text_slow_input_usage_and_a_stop_reason():
    first = [
        Thinking("Which account?", 0.05),
        Say("Let me look.", 0.05),
        Call("Bash", {"command": "echo $((6 * 7))"}, 0.05),
    ]
    last = [Say(["Fort", "y-two", "."]), Stop("stop_sequence"), Usage(100, output_tokens=900)]
    async with ScriptedModel([first, last]) as model:
        messages = await messages_of(model, tools=["Bash"], allowed_tools=["Bash"])
    blocks = [b for m in messages if isinstance(m, AssistantMessage) for b in m.content]
    assert (blocks[0].thinking, blocks[1].text) == ("Which account?", "Let me look.")
    assert blocks[2].input == first[2].input
    result = messages[-1]
    assert (result.result, result.stop_reason) == ("Forty-two.", "stop_sequence")
    assert result.usage["output_tokens"] == 905
    assert model.requests[1].pieces == ["Fort", "y-two", "."]


async def test_written_stops_growing_when_the_cli_hangs_up():
    async with (
        ScriptedModel([Say("word " * 4000, seconds=50)]) as model,
        ClaudeSDKClient(model.options()) as client,
    ):
        await client.query("hello")
        request = await model.request(0)
        while not request.written:
            await asyncio.sleep(0.01)
        await client.interrupt()
        async for _ in client.receive_response():
            pass
        await asyncio.sleep(0.3)
        written = request.written
        await asyncio.sleep(0.2)
        assert written == request.written < 20_000


@pytest.mark.parametrize(
    ("fail", "kind"),
    [
        (Fail(429, "slow down", headers={"retry-after": "7"}), "rate_limit_error"),
        (Fail(529), "overloaded_error"),
        (Fail(503), "api_error"),
        (Fail(400, type="billing_error"), "billing_error"),
    ],
)
async def test_failure_has_the_type_and_headers_of_the_api(fail, kind):
    async with ScriptedModel([fail]) as model, aiohttp.ClientSession() as http:
        response = await http.post(f"{model.url}/v1/messages", json={})
        assert response.status == fail.status
        assert (await response.json())["error"] == {"type": kind, "message": fail.message}
        assert response.headers.get("retry-after") == (fail.headers and "7")


async def test_dropped_stream_ends_without_its_last_event():
    async with ScriptedModel([["Buying", Drop()]]) as model, aiohttp.ClientSession() as http:
        response = await http.post(f"{model.url}/v1/messages", json={"model": "any"})
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
    assert model.requests[0].written == len("Buying")
