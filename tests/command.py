"""The `pipeline` command, as a user sees it: what it prints and how it exits."""

import io
import json
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from cli import main


@dataclass(frozen=True)
class Printed:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def command(*words, status=0, cwd="."):
    """Run it in this process, which spares the seconds that imports take."""
    out, errors = io.StringIO(), io.StringIO()
    with (
        chdir(cwd),
        redirect_stdout(out),
        redirect_stderr(errors),
        pytest.raises(SystemExit) as ended,
    ):
        main.run([str(word) for word in words])
    assert ended.value.code == status, errors.getvalue()
    return Printed(out.getvalue(), errors.getvalue())


def refusal(*words, cwd="."):
    """The one line with which it turns down wrong usage."""
    printed = command(*words, status=2, cwd=cwd)
    assert not printed.stdout
    return printed.stderr.splitlines()[-1]


def modules_loaded(*words, cwd="."):
    """Run it as a process of its own, and name the modules that it imports."""
    words = [sys.executable, "-X", "importtime", "-m", "cli", *map(str, words)]
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
