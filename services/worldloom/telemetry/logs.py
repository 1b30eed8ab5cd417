"""Logs on stderr, for people or as JSON lines. Nothing that a user wrote, such as a prompt, is ever logged."""

import json
import logging
import os
from contextvars import ContextVar
from datetime import UTC, datetime

from opentelemetry import trace

FORMAT_VARIABLE = "WORLDLOOM_LOG_FORMAT"
TEXT_FORMAT = "%(asctime)s %(levelname)s %(message)s"
# the session that this task or thread is working on
session: ContextVar[str | None] = ContextVar("session", default=None)


class JsonFormatter(logging.Formatter):
    """Formats a record as one line of JSON, with the current session and trace. Relayed JSON passes unchanged."""

    def format(self, record: logging.LogRecord) -> str:
        if getattr(record, "relayed", False) and record.getMessage().startswith('{"time"'):
            return record.getMessage()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if world := session.get():
            line["session"] = world
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line |= {"trace_id": trace.format_trace_id(span.trace_id), "span_id": trace.format_span_id(span.span_id)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def set_up_logs(level: int | str, log_format: str | None = None, text: str = TEXT_FORMAT) -> None:
    """Log to stderr, from `level` up. The processes that this one starts inherit the format."""
    os.environ[FORMAT_VARIABLE] = log_format or os.environ.get(FORMAT_VARIABLE) or "text"
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if os.environ[FORMAT_VARIABLE] == "json" else logging.Formatter(text))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("worldloom").setLevel(level)
