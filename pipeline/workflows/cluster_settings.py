"""The `cluster:` section of a settings file."""

from pydantic import PositiveFloat, PositiveInt

from pipeline.settings import Settings


class ClusterSettings(Settings):
    """Where tasks run. By default, on a local cluster sized to the machine and the work."""

    scheduler: str | None = None
    workers: PositiveInt | None = None
    timeout: PositiveFloat = 120

    def overridden(self, scheduler: str | None, workers: int | None) -> "ClusterSettings":
        """These settings with the command line's `--scheduler` and `--workers` applied."""
        given = {"scheduler": scheduler, "workers": workers}
        return self.model_copy(update={k: v for k, v in given.items() if v is not None})
