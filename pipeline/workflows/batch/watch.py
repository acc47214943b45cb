"""Leaving word of a running batch for `status` and `logs`, and heeding `cancel`."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from pipeline.errors import CancelledError, PipelineError
from pipeline.workflows.progress import Progress
from pipeline.workflows.storage.batches import cancel_request, update_batch
from pipeline.workflows.storage.ledger import Ledger
from pipeline.workflows.storage.workspace import Workspace

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
_SECONDS_BETWEEN_RECORDS = 1.0

# For the log file alone: a terminal hears of stages through `Progress`, and of errors as raised.
_file_only = logging.getLogger(f"{__name__}.file")
_file_only.propagate = False


class _LogFile(logging.FileHandler):
    """On a full disk it loses lines, so that the batch's own error is the one that is heard."""

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def logging_to(workspace: Workspace, name: str) -> Iterator[None]:
    """Add the package's messages, and how the work inside ends, to a batch's log."""
    loggers = logging.getLogger("pipeline"), _file_only
    path = workspace.make_file(workspace.log(name))
    with closing(_LogFile(path, encoding="utf-8")) as handler:
        handler.setFormatter(_FORMAT)
        for logger in loggers:
            logger.setLevel(logger.level or logging.INFO)
            logger.addHandler(handler)
        try:
            _file_only.info("started")
            yield
            _file_only.info("finished")
        except BaseException as error:
            expected = isinstance(error, PipelineError | OSError | KeyboardInterrupt)
            _file_only.error("stopped: %s", str(error) or "interrupted", exc_info=not expected)
            raise
        finally:
            for logger in loggers:
                logger.removeHandler(handler)


def recording(workspace: Workspace, ledger: Ledger, name: str, progress: Progress) -> Progress:
    """`progress`, which also keeps the ledger and the log current and stops on request."""
    current, recorded = "", 0.0

    def watch(stage: str, done: int, total: int) -> None:
        nonlocal current, recorded
        if cancel_request(workspace, name).exists():
            raise CancelledError(f"batch {name} was cancelled; `pipeline resume {name}` goes on")
        if stage != current or done == total:
            _file_only.info("%s: %d/%d", stage, done, total)
        if stage != current or time.monotonic() > recorded + _SECONDS_BETWEEN_RECORDS:
            update_batch(ledger, name, stage=stage, tasks_done=done, tasks=total)
            current, recorded = stage, time.monotonic()
        progress(stage, done, total)

    return watch
