"""The bundled CLI as a person runs it, with a scripted model and a throwaway config folder."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from midturn.testing import Call, ScriptedModel
from midturn.testing.sandbox import BUNDLED_CLI
from tests.support.command import MIDTURN
from tests.support.floor import Broker, Scene

ROOT = Path(__file__).parents[2]
TOOLS = ("--tools", "Bash,Agent", "--permission-mode", "default")
DELEGATE = Call("Agent", {"description": "work it", "prompt": "Work the order."})
HELD = Call("Bash", {"command": "until [ -e go ]; do sleep 0.02; done"})
"""Runs until the test calls `go`."""


def place(qty):
    return Call("Bash", {"command": f"echo {qty} >> orders"})


def environment(model):
    ours = {"PATH": f"{MIDTURN.parent}:{os.defpath}", "PYTHONPATH": str(ROOT / "src")}
    return ours | {name: value for name, value in model.options().env.items() if value}


async def claude(model, *arguments):
    """Run one of its subcommands."""
    done = await asyncio.to_thread(
        subprocess.run, [BUNDLED_CLI, *arguments], env=environment(model), capture_output=True
    )
    assert done.returncode == 0, done


class Session(Scene):
    """A Claude Code on the desk "equities", working in `folder`."""

    def go(self):
        (self.folder / "go").touch()

    def placed(self):
        (journal := self.folder / "orders").touch()
        return journal.read_text().split()

    async def orders(self):
        """Let `claude -p` finish, and give what it placed."""
        self.go()
        self.printed = (await asyncio.wait_for(self.process.communicate(), 60))[0].decode()
        return self.placed()

    def tmux(self, *arguments):
        command = ["tmux", "-S", "tmux", "-f", os.devnull, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True)
        return done.stdout.decode()

    async def shows(self, text):
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                while text not in self.tmux("capture-pane", "-pJ"):
                    await asyncio.sleep(0.05)
        assert text in self.tmux("capture-pane", "-pJ")

    async def type(self, text):
        self.tmux("send-keys", "-l", text)
        await self.shows(f"\N{NO-BREAK SPACE}{text}")
        self.tmux("send-keys", "Enter")


@asynccontextmanager
async def _session(inbox, path, folder, script, variables):
    replies = iter(script)

    def reply(request):
        """Claude Code also asks the model for a title, with no tools."""
        if not request.body.get("tools"):
            return "a title"
        s.requests.append(request)
        return next(replies, "done")

    async with ScriptedModel(reply) as model:
        s = Session(inbox, model, Broker())
        s.folder, s.requests = folder, []
        s.env = environment(model) | {"TMPDIR": str(folder), "LANG": "C.UTF-8"}
        s.env |= {"MIDTURN_DB": path, "MIDTURN_DESK": "equities"} | variables
        try:
            yield s
        finally:
            s.go()


@asynccontextmanager
async def printing(
    inbox, path, folder, script, *arguments, install=None, allowed="Bash", **variables
):
    """`claude -p "buy 500"`. It loads this checkout, unless `install` has installed the plugin."""
    async with _session(inbox, path, folder, script, variables) as s:
        plugin = await install(s.model) or () if install else ("--plugin-dir", ROOT)
        s.process = await asyncio.create_subprocess_exec(
            *(BUNDLED_CLI, "-p", "buy 500", *plugin, *TOOLS, "--allowedTools", allowed, *arguments),
            env=s.env,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        try:
            yield s
        finally:
            s.go()
            with suppress(ProcessLookupError):
                s.process.kill()
            await s.process.wait()


@asynccontextmanager
async def interactive(inbox, path, folder, script, *arguments, **variables):
    """The terminal interface, under a tmux server of its own, once it has claimed the desk."""
    async with _session(inbox, path, folder, script, variables) as s:
        past_the_dialogs = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [s.env["ANTHROPIC_API_KEY"]]},
            "projects": {str(folder): {"hasTrustDialogAccepted": True}},
        }
        Path(s.env["CLAUDE_CONFIG_DIR"], ".claude.json").write_text(json.dumps(past_the_dialogs))
        command = (BUNDLED_CLI, "--plugin-dir", ROOT, *TOOLS, "--allowedTools", "Bash", *arguments)
        s.tmux("new-session", "-d", "-x", "200", "-y", "100", *command)
        try:
            await s.event("claimed")
            await s.shows("for shortcuts")
            yield s
        finally:
            s.tmux("kill-server")
        await s.event("released", len(await s.payloads("claimed")))
