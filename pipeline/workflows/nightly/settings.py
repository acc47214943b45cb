"""nightly.yaml."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat

from pipeline.settings import InputPath
from pipeline.workflows.batch.settings import LabSettings

_Command = Annotated[
    list[str], BeforeValidator(lambda text: shlex.split(text) if isinstance(text, str) else text)
]


class NightlySettings(LabSettings):
    """`notify` is run in `notify_folder`, without a shell."""

    panel: InputPath
    inbox: InputPath
    manifest: InputPath | None = None
    settle_seconds: NonNegativeFloat = 10
    notify: _Command = Field(default_factory=list)
    notify_folder: InputPath = Field(default=Path(), validate_default=True)
