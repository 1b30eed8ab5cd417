"""What passes between the stage and the process that runs its tasks, over a private socket pair.

The stage sends its options, and then (id, task), or (id, None) to drop one. It gets (id, TaskState or TaskFailure).
"""

from typing import NamedTuple

from worldloom.contract.errors import Code


class TaskFailure(NamedTuple):
    """Why a task failed. The stage raises it as a StageError."""

    reason: Code
    message: str
