"""Keeping Ctrl-C out of the moments in which Dask starts or closes something.

A scheduler or a client that is interrupted half made cannot be closed, and hangs the exit.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType


@contextmanager
def uninterrupted[T](make: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
    """`with make()`, where a signal during the entry or the exit takes effect after it."""
    stack = ExitStack()
    try:
        with signals_deferred():
            made = stack.enter_context(make())
        yield made
    finally:
        with signals_deferred():
            stack.close()


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold back one signal. A second gets through, for whoever will not wait.

    The handlers are put back afterwards, whatever the block did to them.
    """
    numbers = (signal.SIGINT, signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        yield  # Signals are not raised here.
        return
    handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}
    held: list[int] = []

    def hold(number: int, frame: FrameType | None) -> None:
        if held:
            handlers[signal.Signals(number)](number, frame)
        held.append(number)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
