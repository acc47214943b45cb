"""How a workflow tells its caller how far it has come."""

from collections.abc import Callable

type Progress = Callable[[str, int, int], None]
"""Called with a stage's name, its finished tasks and all its tasks; again about twice a second.

An exception from it stops the work.
"""


def unwatched(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not watch."""
