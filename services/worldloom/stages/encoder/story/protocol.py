"""What passes between the stage and its tasks' process, over a private pair of sockets.

The stage sends its options, and then (id, task), or (id, None) to drop one. It gets (id, TaskState or Failure).
"""

from typing import NamedTuple

from worldloom.contract.errors import Code


class TaskFailure(NamedTuple):
    reason: Code
    message: str
