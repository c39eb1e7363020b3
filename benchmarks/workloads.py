"""Seeded turns for the scripted model, each with the moment at which a correction comes."""

import itertools
import json
import random
from typing import NamedTuple

from midturn.testing import Call, Think
from tests.support.floor import order, quote

ROUNDS = 3
CHARACTERS_A_SECOND = 120
"""About 30 tokens."""


class Turn(NamedTuple):
    replies: list
    moment: float


class Workload(NamedTuple):
    """Each pair is a range, of seconds but for `calls`."""

    think: tuple
    calls: tuple
    reads: list
    orders: tuple
    writing: tuple = ()
    """One of these ranges is chosen for the time that a call takes to write."""

    def turns(self, count, seed):
        rng, quantities = random.Random(seed), itertools.count(1)
        return [self._turn(rng, quantities) for _ in range(count)]

    def _turn(self, rng, quantities):
        replies = [self._reply(rng, quantities) for _ in range(ROUNDS)]
        return Turn(replies, rng.uniform(0, sum(ends(reply)[-1] for reply in replies)))

    def _reply(self, rng, quantities):
        reply = [Think(rng.uniform(*self.think))]
        for span in rng.choices([*self.reads, self.orders], k=rng.randint(*self.calls)):
            seconds = round(rng.uniform(*span), 3)
            is_order = span is self.orders
            call = order(next(quantities), seconds=seconds) if is_order else quote(seconds=seconds)
            if self.writing:
                call = _written_over(rng.uniform(*rng.choice(self.writing)), call)
            reply.append(call)
        return reply


def _written_over(seconds, call):
    missing = round(seconds * CHARACTERS_A_SECOND) - len(json.dumps(call.input))
    report = {"report": "x" * missing} if missing > 0 else {}
    return Call(call.name, call.input | report, seconds)


def ends(reply):
    """When the thought ends, and each call, which runs once it is written and the last is over."""
    thought, *calls = reply
    written, times = thought.seconds, [thought.seconds]
    for call in calls:
        written += call.seconds
        times.append(max(written, times[-1]) + call.input["seconds"])
    return times


INSTANT = Workload((0.4, 1.6), (1, 3), [(0.05, 0.3), (0.5, 1.5)], (0.1, 0.3))
WRITING = INSTANT._replace(writing=((0.2, 0.6),) * 3 + ((3, 10),))
LONG_THOUGHTS = Workload((1.5, 3.5), (1, 1), [(0.05, 0.2)], (0.5, 1.5))
