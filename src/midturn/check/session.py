"""All the cases, within a budget."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions

from midturn.bus.bus import EventBus
from midturn.check.cases import CASES
from midturn.check.trial import Result, Trial
from midturn.inbox.inbox import SteeringInbox
from midturn.values.payloads import Mode


async def results(model: str, modes: Sequence[Mode], budget: float) -> AsyncIterator[Result]:
    """Each case in each of `modes`. Once `budget` dollars are spent, the rest are untested."""
    with tempfile.TemporaryDirectory(prefix="midturn-check-") as folder:
        bare = partial(
            ClaudeAgentOptions,
            model=model,
            cwd=folder,
            tools=[],
            setting_sources=[],
            env={"CLAUDE_CONFIG_DIR": folder},
        )
        async with EventBus(Path(folder, "desks.db")) as bus:
            for number, (case, mode) in enumerate(product(CASES, modes)):
                if budget <= 0:
                    yield Result(case.name, mode, "untested", "the budget was spent", 0)
                    continue
                trial = Trial(SteeringInbox(bus, f"case-{number}"), case, mode)
                result = await trial.run(partial(bare, max_budget_usd=budget))
                budget -= result.cost_usd
                yield result
