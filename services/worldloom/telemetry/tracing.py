"""OpenTelemetry traces, set up by its standard OTEL_* variables. Without an endpoint, spans cost next to nothing."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from worldloom.world.errors import InputError

ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
TRACEPARENT = "traceparent"

_tracer = trace.get_tracer("worldloom")
_propagator = TraceContextTextMapPropagator()


def set_up_tracing(component: str) -> None:
    if not any(os.environ.get(name) for name in ENDPOINT_VARIABLES):
        return
    if not importlib.util.find_spec("opentelemetry.sdk"):
        raise InputError('OTEL_EXPORTER_OTLP_ENDPOINT needs the exporter: `pip install ".[cluster]"` in a clone')
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME") or f"worldloom-{component}"
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def new_trace(name: str, **attributes: str | int) -> AbstractContextManager[trace.Span]:
    return _span(name, Context(), attributes)


def child_span(name: str, parent: str | None, **attributes: str | int) -> AbstractContextManager[object]:
    """Start a span under this traceparent. Work that belongs to no trace, such as a probe, starts none."""
    return nullcontext() if parent is None else _span(name, _propagator.extract({TRACEPARENT: parent}), attributes)


def traceparent() -> str | None:
    """Return the current span as a W3C traceparent, or None outside a trace."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get(TRACEPARENT)


@contextmanager
def _span(name: str, parent: Context, attributes: dict[str, str | int]) -> Iterator[trace.Span]:
    named = {f"worldloom.{key}": value for key, value in attributes.items()}
    # An error's text may quote the user's, so only its type is kept.
    with _tracer.start_as_current_span(
        name, parent, attributes=named, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except Exception as error:
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
