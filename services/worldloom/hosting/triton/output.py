"""Passes a Triton server's output on to the log. It mixes Triton's own lines with those of the stage inside it."""

import logging
import re

log = logging.getLogger(__name__)

# Triton's notes, and the tables that it prints at the start. Without a GPU it also complains of a driver that it
# does not need: a stage opens its own.
_ROUTINE = re.compile(r"I\d{4} |\+[-+]+$|\|.*\|$|E\d{4} .*CudaDriverHelper has not been initialized")
_TEXT_RECORD = re.compile(r"(DEBUG|INFO|WARNING|ERROR|CRITICAL) (.*)")
_JSON_RECORD = re.compile(r'\{"time": "[^"]*", "level": "(debug|info|warning|error|critical)"')
_LEVELS = logging.getLevelNamesMapping()


def relay(stage: str, line: str) -> None:
    """Log one line. The stage's own records keep their level, and anything unknown is logged as a warning."""
    if record := _JSON_RECORD.match(line):
        log.log(_LEVELS[record[1].upper()], "%s", line, extra={"relayed": True})
    elif record := _TEXT_RECORD.match(line):
        log.log(_LEVELS[record[1]], "%s: %s", stage, record[2])
    else:
        log.log(logging.DEBUG if _ROUTINE.match(line) else logging.WARNING, "%s: %s", stage, line)
