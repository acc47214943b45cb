"""`pipeline admixture`. It parses its own words, since Typer cannot spell `-B` and `-B40`."""

import os
import re
import time
from pathlib import Path
from typing import Annotated

import typer

from cli.terminal import say
from pipeline.errors import UsageError

CONTEXT = {"ignore_unknown_options": True}

_MAX_REGIONS, _MAX_RESAMPLES, _MAX_THREADS, _MAX_ROUNDS = 200, 10_000, 1024, 1_000_000
# Single precision cannot show a smaller gain.
_FINEST_TOLERANCE = 1e-6
_OPTION = re.compile(r"(--[^=]*|-.)=?(.*)", re.DOTALL)
_UNSUPPORTED = {
    "--cv": "cross-validation",
    "--haploid": "haploid chromosomes",
    **dict.fromkeys(("-l", "-e"), "penalised estimation"),
}
_SHORT_NAMES = {"--seed": "-s", "--method": "-m", "--acceleration": "-a"}
# These choose ADMIXTURE's way to the optimum. We reach the same one, so they are only checked.
_OPTIMISER = {
    "-m": ("block|em", "block or em"),
    "-a": (r"none|sqs\d*|qn\d*", "none, sqsN or qnN"),
    "-c": (r"\d*\.?\d+(e-?\d+)?", "a number"),
}


def admixture(
    words: Annotated[list[str], typer.Argument(metavar="BASE.bed K", show_default=False)],
) -> None:
    """ADMIXTURE's supervised and projection modes, with its options and files.

    Writes BASE.K.Q and BASE.K.P into the current folder.

    \b
    --supervised    Fit the people whom BASE.pop leaves unlabelled.
    -P              Fit everyone to the frequencies in BASE.K.P.in.
    -B[n]           Add BASE.K.Q_se and .Q_bias, from n resamples (200).
    -j[n]           Use n threads (one a core).
    -s X, --seed=X  Seed the resamples with a number, or with `time` (43).
    -C X            Stop --supervised at a gain in log-likelihood below X;
                    a whole number stops it after that many rounds.
    -m, -a, -c      Accepted and without effect: there is one optimiser.
    """
    options, arguments = _split(words)
    if len(arguments) != 2:
        raise UsageError(
            f"expected BASE.bed and K, not {' '.join(arguments) or 'nothing'}; "
            "-B and -j take their numbers with no space, as in -B40"
        )
    if ("--supervised" in options) == ("-P" in options):
        raise UsageError(
            "give exactly one of --supervised and -P; for unsupervised clustering, use ADMIXTURE"
        )
    for name, (pattern, valid) in _OPTIMISER.items():
        if name in options and not re.fullmatch(pattern, options[name], re.IGNORECASE):
            raise UsageError(f"{name} is {options[name]!r}; give {valid}")
    regions = _whole("K", arguments[1], 1, _MAX_REGIONS)
    resamples = _whole("-B", options.get("-B", "0") or "200", 0, _MAX_RESAMPLES)
    if resamples == 1:
        raise UsageError("-B1: one resample gives no standard error; ask for 2 or more")
    threads = _whole("-j", options.get("-j", "1") or str(os.cpu_count() or 1), 1, _MAX_THREADS)
    seed = options.get("-s", "43")
    number = _whole("-s", str(int(time.time())) if seed == "time" else seed, 0, 2**64)
    tolerance, rounds = _criterion(options["-C"]) if "-C" in options else (None, None)

    from pipeline.ancestry.admixture import Request, run_admixture
    from pipeline.ancestry.joint import Stop

    stop = Stop(tolerance or Stop.tolerance, rounds or Stop.rounds)
    supervised = "--supervised" in options
    request = Request(Path(arguments[0]), regions, supervised, resamples, number, threads, stop)
    written = run_admixture(request)
    if resamples:
        say(f"Random seed: {number}")
    say(*(f"Wrote {path}" for path in written))


def _split(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Each option's value, which may be empty, and the other words."""
    options, arguments = {}, []
    rest = iter(words)
    for word in rest:
        if not (match := _OPTION.fullmatch(word)) or word[1].isdigit():
            arguments.append(word)
            continue
        name, value = match.groups()
        name = _SHORT_NAMES.get(name, name)
        if name in options and word not in ("--supervised", "-P"):
            raise UsageError(f"{name} is given twice, and takes one value; keep one")
        if name in ("-s", "-C", *_OPTIMISER):
            options[name] = value or next(rest, "")
        elif name in ("-B", "-j") or word in ("--supervised", "-P"):
            options[name] = value
        elif name in _UNSUPPORTED:
            raise UsageError(
                f"{word}: there is no support for {_UNSUPPORTED[name]}; drop it, or use ADMIXTURE"
            )
        else:
            raise UsageError(f"{word}: no such option; see pipeline admixture --help")
    return options, arguments


def _whole(name: str, text: str, least: int, most: int) -> int:
    if not re.fullmatch("[0-9]{1,20}", text) or not least <= int(text) <= most:
        raise UsageError(f"{name} is {text!r}; give a whole number from {least} to {most:,}")
    return int(text)


def _criterion(text: str) -> tuple[float | None, int | None]:
    """A tolerance, or else a number of rounds."""
    if text.isdigit():
        return None, _whole("-C", text, 1, _MAX_ROUNDS)
    try:
        if 0 < float(text) < float("inf"):
            return max(float(text), _FINEST_TOLERANCE), None
    except ValueError:
        pass
    raise UsageError(f"-C is {text!r}; give a gain above 0, such as 0.0001, or a number of rounds")
