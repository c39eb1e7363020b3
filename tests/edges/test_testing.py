"""`midturn.testing`, which users test their own agents with."""

import pytest
from claude_agent_sdk import query

from midturn.testing import Call, ScriptedModel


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
