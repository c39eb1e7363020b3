"""A model that orders each job that it is given, behind a provider that can be made to fail."""

import asyncio
import re

from midturn.testing import Call, Fail, Think, Usage

PIN = "Never sell short."
UNREADABLE = "UNREADABLE"
"""The provider refuses each request that holds this."""

_ORPHANED = "closed its connection"
"""What a CLI that has outlived its runner says of each call."""
_JOB = re.compile(r"\[midturn \w+\] Message (\S+) (.*):\n> job (\d+)\.")
_OVER = re.compile(r"Message (\S+) .*, (?:was answered|was cancelled|was read by a|could not be)")
_TICKET = re.compile(r"ticket-\d+-")


def open_jobs(text):
    """The jobs that a conversation asks for, and shows neither filled nor over.

    A fill that a recap reports does not count against a message that follows as if it were new.
    So a job that midturn hands over again is ordered again, and the broker's journal shows it.
    """
    over = set(_OVER.findall(text))
    for found in _JOB.finditer(text):
        trigger_id, facts, job = found.groups()
        since = 0 if "quoted again" in facts else found.end()
        filled = f"\nFILLED-{job}\n" in text or text.find(f"result: FILLED-{job}\n", since) >= 0
        if not filled and trigger_id not in over:
            yield int(job)


class Provider:
    """The script of one desk's model. It sends an order again after any failure."""

    def __init__(self):
        self.failures = []
        """The next requests get these replies."""
        self.broker_faults = {}
        """What the broker does after it has filled a job: "die" or "hang"."""
        self.context_is_full = self.spoils_history = False
        self.awake = asyncio.Event()
        self.awake.set()
        self.answered = []
        """The requests that the model read and acted on."""
        self._refused = [UNREADABLE]

    def __call__(self, request):
        text = f"{request.text}\n"
        if _ORPHANED in text:
            return "My runner is gone."
        if self.spoils_history and (ticket := _TICKET.search(text)):
            self.spoils_history = False
            self._refused.append(ticket[0])
        if any(word in text for word in self._refused):
            return Fail(400, "This content is refused.")
        if "<summary>" in str(request.body["messages"][-2:]):
            self.context_is_full = False
            return "<summary>Nothing of note.</summary>"
        if self.failures:
            return self.failures.pop()
        self.answered.append(request)
        steps = [self.awake, Think(0.05), *self._work(text, request.index)]
        if self.context_is_full:  # until it is summarised, since any one reply may be cut
            steps.append(Usage(input_tokens=990_000))
        return steps

    def _work(self, text, index):
        if not (job := next(open_jobs(text), None)):
            return ["done"]
        quote = Call("mcp__broker__quote", {"seconds": 0.05, "for": f"ticket-{index}-"})
        order = {"qty": job, "seconds": 0.15, "request": index}
        if fault := self.broker_faults.pop(job, None):
            return [quote, Call("mcp__remote__order", order | {"then": fault})]
        return [quote, Call("mcp__broker__order", order)]
