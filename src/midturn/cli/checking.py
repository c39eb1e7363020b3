"""`midturn check`: ask before spending, then print a table."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

import click

from midturn.cli.common import Output, json_option, run, yes_option
from midturn.values.payloads import Mode

if TYPE_CHECKING:
    from midturn.check.trial import Result

MODES: tuple[Mode, ...] = ("steer", "now", "note")
"""Those that reach a running turn."""


@click.command()
@click.option("--model", required=True, help="Such as claude-sonnet-4-5.")
@click.option(
    "--mode",
    "modes",
    multiple=True,
    type=click.Choice(MODES, case_sensitive=False),
    default=MODES,
    help="May be repeated.  [default: all]",
)
@click.option(
    "--budget",
    type=click.FloatRange(0, 1000, min_open=True),
    default=3.0,
    show_default=True,
    metavar="USD",
    help="Stop once this much is spent.",
)
@yes_option
@json_option
def check(model: str, modes: Sequence[Mode], budget: float, yes: bool, as_json: bool) -> None:
    """Find out whether a model obeys messages sent mid-turn. It uses your API key."""
    if not os.environ.get("ANTHROPIC_API_KEY"):
        raise click.UsageError("This needs your key in ANTHROPIC_API_KEY.")
    if not budget > 0:  # click's range lets "nan" through
        raise click.BadParameter("is not an amount.", param_hint="--budget")
    from midturn.check.cases import CASES
    from midturn.check.session import results

    modes = [mode for mode in MODES if mode in modes]
    click.echo(
        f"This has {len(CASES) * len(modes)} short conversations with {model}, on your API key. "
        f"Orders go to a paper broker.\nIt spends at most ${budget:g} (--budget), plus the one "
        "request that passes that amount.",
        err=True,
    )
    if not yes:
        click.confirm("Go on?", abort=True, err=True)
    run(_report(results(model, modes, budget), modes, Output(as_json)), as_json)


async def _report(results: AsyncIterator["Result"], modes: Sequence[Mode], out: Output) -> int:
    done: list[Result] = []
    if not out.as_json:
        click.echo(_row("", modes))
    try:
        async for result in results:
            done.append(result)
            row = [r.verdict for r in done if r.case == result.case]
            out.show(result, *[_row(result.case, row)] * (len(row) == len(modes)))
    finally:  # whatever ends it, say what it cost
        verdicts, cost = Counter[str](r.verdict for r in done), sum(r.cost_usd for r in done)
        out.show(
            {**verdicts, "cost_usd": cost},
            "",
            *(f"{r.case} ({r.mode}): {r.detail}" for r in done if r.detail),
            f"Obeyed in {verdicts['obeyed']} of {len(done)}. Cost: ${cost:.4f}.",
        )
    return int(verdicts["obeyed"] < len(done))


def _row(name: str, cells: Sequence[str]) -> str:
    return f"{name:<22}{''.join(f'{cell:<10}' for cell in cells)}".rstrip()
