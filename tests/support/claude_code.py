"""The bundled CLI as a person runs it, with a scripted model and a throwaway config folder."""

import asyncio
import os
import subprocess

from midturn.testing.sandbox import BUNDLED_CLI


def environment(model):
    return {"PATH": os.defpath} | {name: v for name, v in model.options().env.items() if v}


async def claude(model, *arguments):
    """Run one of its subcommands."""
    done = await asyncio.to_thread(
        subprocess.run, [BUNDLED_CLI, *arguments], env=environment(model), capture_output=True
    )
    assert done.returncode == 0, done
