import httpx
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from midturn.server import create_app
from tests.support.floor import order, quote

TRACE = 0x4BF92F3577B34DA6A3CE929D0E0E4736


async def test_spans_join_the_senders_trace_and_hold_no_text(managed):
    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([reader]))
    headers = {"Authorization": "Bearer t", "traceparent": f"00-{TRACE:x}-00f067aa0ba902b7-01"}
    async with managed([[quote(hold=True), order(500)], order(50)]) as s:
        await s.during("quote")
        transport = httpx.ASGITransport(create_app(s.inbox.bus, token="t"))
        async with httpx.AsyncClient(transport=transport, headers=headers) as http:
            url = f"http://localhost/desks/{s.inbox.name}/messages"
            await http.post(url, json={"text": "make it 50"})
        await s.states()
    joined = [span for span in spans.get_finished_spans() if span.context.trace_id == TRACE]
    steps = ["send", "tool_blocked", "deliver", "tool_started", "settle"]
    assert [span.name for span in joined if "midturn." in span.name] == [
        f"midturn.{step}" for step in steps
    ]
    assert "make it" not in "".join(span.to_json() for span in joined)
    scopes = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {m.name: m.data.data_points for scope in scopes for m in scope.metrics}
    assert sum(point.count for point in points["midturn.delivery.duration"]) == 2
    provider.shutdown()
