"""OpenTelemetry spans and metrics, made from the events that this process commits.

A process that has not imported the OpenTelemetry SDK exports nothing, and pays nothing here.
Attributes hold identifiers, never message text.
"""

import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, cast

from midturn.base.tasks import log
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState, Message
from midturn.values.events import AnyEvent, EventKind

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter, Histogram
    from opentelemetry.trace import Tracer
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_SPANS = {
    EventKind.RECEIVED: "midturn.send",
    EventKind.DELIVERED: "midturn.deliver",
    EventKind.SETTLED: "midturn.settle",
}
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


@cache
def _instruments() -> "tuple[Tracer, Counter, Histogram, TraceContextTextMapPropagator]":
    from opentelemetry import metrics, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    meter = metrics.get_meter("midturn")
    return (
        trace.get_tracer("midturn"),
        meter.create_counter("midturn.events", "{event}", "Events committed"),
        meter.create_histogram(
            "midturn.delivery.duration",
            "s",
            "From send to read",
            explicit_bucket_boundaries_advisory=_SECONDS,
        ),
        TraceContextTextMapPropagator(),
    )


def _in_use() -> bool:
    return "opentelemetry.sdk" in sys.modules


def traceparent() -> str | None:
    """The W3C id of the sender's current span."""
    if not _in_use():
        return None
    carrier: dict[str, str] = {}
    _instruments()[3].inject(carrier)
    return carrier.get("traceparent")


@contextmanager
def joining(headers: Mapping[str, str]) -> Iterator[None]:
    """Continue the trace of an HTTP caller, unless the host's own middleware already does."""
    if not _in_use() or traceparent():
        yield
        return
    from opentelemetry import context

    token = context.attach(_instruments()[3].extract(headers))
    try:
        yield
    finally:
        context.detach(token)


def observe(before: DeskState, drafts: Iterable[Draft]) -> None:
    if not _in_use():
        return
    try:
        for draft in drafts:
            messages = ChainMap(draft.desk.messages, before.messages)
            for event in draft.entries:
                _record(draft, cast(AnyEvent, event), messages)
            before = draft.desk
    except Exception:
        log.exception("Telemetry failed")  # an exporter must not stop a desk


def _record(d: Draft, event: AnyEvent, messages: Mapping[str, Message]) -> None:
    _, counter, histogram, _ = _instruments()
    labels = {"midturn.event.kind": event.kind.value}
    if event.kind is EventKind.SETTLED:
        labels["midturn.result"] = event.payload["state"]
    elif event.kind is EventKind.TOOL_ENDED or event.kind is EventKind.TURN_ENDED:
        labels["midturn.result"] = event.payload["outcome"]
    counter.add(1, labels)
    match event.kind:
        case EventKind.RECEIVED | EventKind.DELIVERED | EventKind.SETTLED:
            if not (message := messages.get(event.payload["trigger_id"])):
                return
            _span(_SPANS[event.kind], d, message, message.created_at, labels)
            if event.kind is EventKind.DELIVERED:
                waited = (d.now - message.created_at).total_seconds()
                histogram.record(max(waited, 0), {"midturn.mode": message.mode})
        case EventKind.TOOL_STARTED | EventKind.TOOL_BLOCKED:
            # Under the message that blocked the call, or else the last that it was planned with.
            call = event.payload
            unread = event.payload["unread"] if event.kind is EventKind.TOOL_BLOCKED else []
            labels["gen_ai.tool.name"] = call["tool_name"]
            labels["gen_ai.tool.call.id"] = call["call_id"]
            if (causes := unread or call["had_read"]) and (message := messages.get(causes[-1])):
                _span(f"midturn.{event.kind}", d, message, d.now, labels)


def _span(name: str, d: Draft, of: Message, start: datetime, labels: dict[str, str]) -> None:
    tracer, _, _, propagator = _instruments()
    span = tracer.start_span(
        name,
        context=propagator.extract({"traceparent": of.traceparent or ""}),
        attributes=labels | {"midturn.desk": d.desk.name, "midturn.trigger_id": of.trigger_id},
        start_time=int(min(start, d.now).timestamp() * 1e9),
    )
    span.end(int(d.now.timestamp() * 1e9))
