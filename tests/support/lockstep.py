"""Stand-ins for the clock, the store and the CLI, which move only when a test tells them to.

So a test can put their steps in any order, and the same order always gives the same run. The CLI
behaves as `tests/turns/test_sdk_contract.py` shows that the real one does.
"""

import asyncio
from collections import deque
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from claude_agent_sdk import (
    AssistantMessage,
    CLIConnectionError,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

from midturn import Settings, StoreUnavailableError
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState
from midturn.values.settings import over

ACTORS = ("store", "stream", "client", "hook call", "hook reply", "tool", "model", "slow tool")
QUICK = ACTORS[:-2]
"""The others may take for ever."""


class Lockstep(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self.seconds, self.stirred = 0.0, True
        self.moments, self.tasks = [], []

    def time(self):
        return self.seconds

    def call_soon(self, *args, **kwargs):
        self.stirred = True
        return super().call_soon(*args, **kwargs)

    def start(self, work):
        self.tasks.append(task := self.create_task(work))
        return task

    def moment(self, who):
        """Wait until the test lets `who`, one of `ACTORS`, take a step."""
        self.moments.append((who, future := self.create_future()))
        return future

    def step(self, actors):
        """Move the first of `actors` that can move, and say who that was."""
        self.settle()
        self.moments = [(who, future) for who, future in self.moments if not future.done()]
        for who, future in (moment for a in actors for moment in self.moments if moment[0] == a):
            future.set_result(None)
            self.settle()
            return who
        return None

    def settle(self):
        """Run until every task waits, and raise what any has failed with."""
        while True:
            self.stirred = False
            self.stop()
            self.run_forever()
            if not self.stirred:
                break
        for task in [task for task in self.tasks if task.done()]:
            self.tasks.remove(task)
            if not task.cancelled():
                task.result()

    def close(self):
        for _ in range(10):
            for task in asyncio.all_tasks(self):
                task.cancel()
            self.tasks = []
            self.settle()
        super().close()


class Log:
    """A desk's journal, and as much of a bus around it as a runner needs."""

    def __init__(self, loop, witness):
        self._loop, self._witness = loop, witness
        self.state, self.events = DeskState("equities"), []
        self.failure = None
        """Whether the store will fail "before" or "after" it makes the next commit."""
        self.ahead, self.losses, self.lookouts = timedelta(), 0, set()
        self._in_force, self._woken = over(Settings(max_waiting=6)), asyncio.Event()
        self._one_commit = asyncio.Lock()
        self.head = SimpleNamespace(wake=self._woken.set)
        self.bus = SimpleNamespace(replay=self._replay)
        self.bus._logs = SimpleNamespace(
            journal=lambda _: self,
            marker=lambda _: "5eed5eed",
            publish=lambda _: None,
            scope=loop,
            store=SimpleNamespace(events_about=self._events_about),
        )

    def draft(self, state=None):
        return Draft(state or self.state, datetime.now(UTC) + self.ahead, self._in_force)

    def commit(self, rule, *args):
        """At once, as another process would."""
        result = rule(d := self.draft(), *args)
        self.state = d.desk
        self.events += d.entries
        for event in d.entries:
            self._witness.see(event)
        self._woken.set()
        return result

    def foresee(self, rule, *args):
        """Show the lookouts what a command from this process would lead to. It may yet fail."""
        rule(d := self.draft(), *args)
        for lookout in self.lookouts:
            self._loop.call_soon(lookout, d.desk)
        self._loop.settle()

    def run(self, rule):
        """As in a real journal, a command whose caller is cancelled may still commit."""
        answer = self._loop.create_future()

        async def commit():
            async with self._one_commit:
                await self._loop.moment("store")
                failure, self.failure = self.failure, None
                result = None if failure == "before" else self.commit(rule)
                await self._loop.moment("store")
            if answer.done():
                return
            if failure:
                answer.set_exception(StoreUnavailableError("the store", "it is down"))
            else:
                answer.set_result(result)

        self._loop.start(commit())
        return answer

    async def until(self, ready, by=None):
        try:
            async with asyncio.timeout(by and round((by - datetime.now(UTC)).total_seconds())):
                while not ready(self.state):
                    self._woken.clear()
                    await self._woken.wait()
        except TimeoutError:
            pass

    async def _replay(self, _desk, after):
        for event in self.events[after:]:
            yield event

    async def _events_about(self, _desk, trigger_id):
        return [event for event in self.events if event.payload.get("trigger_id") == trigger_id]


class Cli:
    """A client and its CLI. `replies` says what becomes of each request; by default, plain text."""

    def __init__(self, loop, hooks, replies, witness):
        self._loop, self._hooks, self._replies, self._witness = loop, hooks, replies, witness
        self._conversation, self._ids = witness.conversation, witness.ids
        self._written, self._stream = deque(), asyncio.Queue()
        self._prompts, self._work = asyncio.Queue(), None
        self._prompt_id, self._requested = None, False
        self._denials = []
        self.dead = self.ignores_an_interrupt = False
        self._tasks = [loop.start(self._serve())]

    # The client

    async def get_server_info(self):
        return {}

    async def set_model(self, _):
        raise RuntimeError("blocked by a hook")

    async def query(self, prompts):
        async def arrive(prompt):
            await self._loop.moment("client")
            self._prompts.put_nowait(prompt)
            if prompt["priority"] == "now" and self._work:
                self._work.cancel()

        self._tasks += [self._loop.start(arrive(prompt)) async for prompt in prompts]

    async def interrupt(self):
        await self._loop.moment("client")
        if self._work and self._requested and not self.ignores_an_interrupt:
            self._work.cancel()
        self.ignores_an_interrupt = False
        await self._loop.moment("client")

    async def receive_messages(self):
        while message := await self._stream.get():
            yield message
        raise CLIConnectionError("The CLI was killed.")

    def kill(self):
        self.dead = True
        for task in self._tasks:
            task.cancel()
        self._write(None)

    def _write(self, message):
        """The stream keeps its order, but a hook can overtake it."""

        async def arrive():
            await self._loop.moment("stream")
            self._stream.put_nowait(self._written.popleft())

        self._written.append(message)
        self._loop.start(arrive())

    # The CLI

    async def _serve(self):
        while prompt := await self._prompts.get():
            self._requested, self._uuid, why = False, prompt["uuid"], "aborted_streaming"
            self._work = self._loop.start(self._answer(prompt["message"]["content"][-1]["text"]))
            self._tasks.append(self._work)
            await asyncio.wait([self._work])
            why = why if self._work.cancelled() else self._work.result()
            result = ResultMessage("success", 0, 0, why == "api_error", 1, "session")
            result.terminal_reason, result.user_message_uuids = why, [self._uuid]
            result.permission_denials, self._work = self._denials, None
            self._write(result)

    async def _hook(self, name, **data):
        """Gives the hook's output once it is safe in the conversation."""
        await self._loop.moment("hook call")
        hook = self._loop.start(self._callback(name, {"prompt_id": self._prompt_id, **data}))
        try:
            await asyncio.shield(hook)
            await self._loop.moment("hook reply")
        except asyncio.CancelledError:
            self._loop.start(self._give_up(hook))
            raise
        self._conversation.add(_context(hook.result()))
        return hook.result()

    async def _callback(self, name, data):
        try:
            return await self._hooks[name](data)
        except StoreUnavailableError:
            assert name == "SubagentStart"  # the gate then blocks all that subagent's calls
            return {}

    async def _give_up(self, hook):
        await self._loop.moment("hook call")
        if not hook.cancel() and not hook.cancelled() and not self.dead:
            assert not _context(hook.result()), "a cut lost what a hook had handed over"

    async def _answer(self, prompt):
        self._prompt_id = f"p{next(self._ids)}"
        await self._hook("UserPromptSubmit", prompt=prompt)
        self._conversation.add(prompt)
        while True:
            reply = self._replies.popleft() if self._replies else ()
            await self._request(reply)
            if "api_error" in reply:
                return "api_error"
            calls = await self._reply([step for step in reply if step not in ("retry", "compact")])
            if not calls:
                return "completed"
            if not (await self._hook("PostToolBatch", tool_calls=calls)).get("continue", True):
                return "hook_stopped"

    async def _request(self, reply):
        status = {"status": "requesting", "user_message_uuids": [self._uuid]}
        self._write(SystemMessage("status", status))
        self._requested = True
        if "compact" in reply:
            await self._loop.moment("model")
            self._conversation.becomes("")
            await asyncio.shield(self._loop.start(self._hook("PostCompact", trigger="auto")))
            self._write(SystemMessage("compact_boundary", {}))
        self._witness.request_sent()
        if "retry" in reply:
            self._write(SystemMessage("api_retry", {"error_status": 529}))
        await self._loop.moment("model")

    async def _reply(self, tools):
        """Each call starts as soon as it is written, while the reply goes on."""
        request, calls = self._conversation.request, []
        self._conversation.answered += request
        self._streamed(type="message_start", message={"model": "scripted"})
        try:
            for tool in tools:
                block = {"type": "tool_use", "id": f"c{next(self._ids)}", "name": tool}
                self._streamed(type="content_block_start", content_block=block)
                await self._loop.moment("model")
                written = [ToolUseBlock(block["id"], tool, {})]
                self._write(AssistantMessage(written, "scripted", uuid=block["id"]))
                self._streamed(type="content_block_stop")
                calls.append(self._loop.start(self._call(block["id"], tool, request)))
            await self._loop.moment("model")
            return await asyncio.gather(*calls)
        finally:
            for call in calls:
                call.cancel()

    def _streamed(self, **event):
        self._write(StreamEvent("event", "session", event))

    async def _call(self, call_id, tool, request, **agent):
        self._witness.plans[call_id] = request
        call = {"tool_use_id": call_id, "tool_name": tool, "tool_input": {}, **agent}
        verdict = (await self._hook("PreToolUse", **call)).get("hookSpecificOutput", {})
        result = "denied"
        if verdict.get("permissionDecision") == "deny" or tool == "forbidden":
            self._denials.append({"tool_use_id": call_id})
        else:
            result = await self._run(call, request)
        self._conversation.add(f"{call_id} {result}")
        self._write(UserMessage([ToolResultBlock(call_id, result)], uuid=f"{call_id}-result"))
        return {"tool_use_id": call_id, "tool_response": result}

    async def _run(self, call, request):
        call_id, tool = call["tool_use_id"], call["tool_name"]
        assert call_id in self._witness.admitted, "a call ran that the log does not have"
        at_stake = tool not in ("quote", "Agent")
        try:
            await self._loop.moment("slow tool" if tool == "quote" else "tool")
            if tool == "Agent":
                await self._hook("SubagentStart", agent_id=call_id)
                order = await self._call(f"c{next(self._ids)}", "order", request, agent_id=call_id)
                await self._hook("PostToolBatch", tool_calls=[order], agent_id=call_id)
            at_stake &= "agent_id" not in call  # the log tells the main agent of a subagent's
            if tool == "failing":
                await self._hook("PostToolUseFailure", **call, error="refused")
            else:
                await self._hook("PostToolUse", **call, tool_response="done")
        except asyncio.CancelledError:
            assert self.dead or not at_stake, "a side effect, or its result, was cut"
            raise
        return "done"


def _context(output):
    return output.get("hookSpecificOutput", {}).get("additionalContext", "")
