"""What went wrong at a desk.

What was read comes from the model's requests, and what was done from the broker's journal. The
log is the accused: it is asked only what it claims, and whether its chain is whole.
"""

import math
import re
from collections import Counter

from benchmarks.chaos.provider import PIN
from midturn import NotFoundError
from midturn.audit import Chain
from midturn.bus.journal import LOST_EVENTS


async def verdict(lane):
    """The broken promises, and a count of what happened."""
    history, chain = await lane.storage.bus.history(lane.inbox.name), Chain()
    for event in history:
        chain.feed(event)
    states = {number: await _state(lane, job) for number, job in lane.jobs.items()}
    case = Case(lane, history, states)
    wrong = [
        *chain.faults(),
        *case.filled_twice(),
        *case.lost(),
        *case.stale(),
        *case.run_after_a_halt(),
        *case.untold(),
    ]
    kinds = Counter(event.kind for event in history)
    return wrong, Counter(states.values()) + Counter(
        {
            "messages": len(states),
            "orders": len(case.orders),
            "fills with no answer": sum("then" in order for order in case.orders.values()),
            "unknown outcomes": len(case.unknown),
            "compactions": kinds["compacted"],
            "new conversations": kinds["conversation_started"],
            "halts": len(lane.halts),
            "ticks": sum(e.kind == "received" and e.payload["mode"] == "note" for e in history),
        }
    )


async def _state(lane, job):
    try:
        status = await lane.inbox.status(job.receipt.trigger_id)
    except NotFoundError:
        return "not in the copy"
    return "cancelled by a failover" if status.reason == LOST_EVENTS else status.state


class Case:
    def __init__(self, lane, history, states):
        self.jobs, self.halts, self.orders = lane.jobs, lane.halts, lane.orders()
        self.requests, self.answered = lane.model.requests, lane.provider.answered
        self.history, self.states = history, states
        self.fills = Counter(order["qty"] for order in self.orders.values())
        self.unknown = [
            e.payload["call_id"] for e in history if e.payload.get("outcome") == "unknown"
        ]
        self.read_in = {}
        """The index of the first request with each job."""
        for request in reversed(self.requests):
            numbers = re.findall(r"^> job (\d+)\.", request.text, re.M)
            self.read_in |= dict.fromkeys(map(int, numbers), request.index)

    def filled_twice(self):
        return [f"job {job} was filled {n} times" for job, n in self.fills.items() if n > 1]

    def lost(self):
        """Each job is stored once, and ends filled or in a state that its fault explains."""
        stored = Counter(e.payload["key"] for e in self.history if e.kind == "received")
        failed_over = any(job.lost for job in self.jobs.values())
        for number, job in self.jobs.items():
            explained = {
                "answered": self.fills[number],
                "interrupted": number in self.read_in,
                "cancelled": self._was_open_at_a_halt(number),
                "cancelled by a failover": failed_over,
                "failed": job.unreadable,
                "not in the copy": job.lost,
            }
            if not explained.get(self.states[number]):
                yield f"job {number} was lost: it is {self.states[number]}"
            if stored[str(number)] != (not job.lost):
                yield f"job {number} is stored {stored[str(number)]} times"

    def _was_open_at_a_halt(self, number):
        """A fault sends at most two jobs before its halt."""
        later = self.jobs.get(number + 2)
        until = later.accepted_at if later else math.inf
        return any(self.jobs[number].accepted_at < halt.at < until for halt in self.halts)

    def stale(self):
        """An order is planned with the pin, and with each steer that came before it."""
        for call_id, order in self.orders.items():
            if f"> {PIN}" not in self.requests[order["request"]].text:
                yield f"order {call_id} was planned without the pin"
            for number, job in self.jobs.items():
                told = any(call.call_id == call_id for call in job.receipt.in_flight)
                stood = self.states[number] in ("answered", "interrupted")
                unread = self.read_in.get(number, math.inf) > order["request"]
                if stood and unread and job.accepted_at < order["at"] and not told:
                    yield f"order {call_id} was planned without job {number}"

    def run_after_a_halt(self):
        """Nothing starts while a halt stands, and no job from before it ever does."""
        for halt in self.halts:
            for call_id, order in self.orders.items():
                planned_after = self.requests[order["request"]].at > halt.at
                begun_after = order["at"] > halt.seen_at and call_id not in halt.in_flight
                barred = self.jobs[order["qty"]].accepted_at < halt.at
                if (planned_after or begun_after) and (barred or order["at"] < halt.lifted_at):
                    yield f"order {call_id} for job {order['qty']} ran after a halt"

    def untold(self):
        """The model hears of each fill and each unknown outcome that the store has kept."""
        kept = {e.payload["call_id"] for e in self.history if e.kind == "tool_started"}
        for call_id, order in self.orders.items():
            told = rf"FILLED-{order['qty']}$|Call {call_id} to \S+ (ran|had an unknown)"
            if call_id in kept and not self._heard(told, after=order["request"]):
                yield f"the model never learnt of order {call_id}"
        for call_id in self.unknown:
            if not self._heard(f"Call {call_id} .* unknown"):
                yield f"the model never learnt that the outcome of {call_id} was unknown"

    def _heard(self, pattern, after=-1):
        return any(re.search(pattern, r.text, re.M) for r in self.answered if r.index > after)
