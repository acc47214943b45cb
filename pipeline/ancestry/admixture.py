"""ADMIXTURE's supervised and projection modes on a PLINK set as it stands, in this process.

ADMIXTURE's files (.pop, .P, .Q) have no header and no row names, so line counts are checked
strictly. P is the frequency of the allele in the .bim's sixth column; our calls count the fifth.
"""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.ancestry.bootstrap import block_length, bootstrap, expand
from pipeline.ancestry.frequencies import AlleleCounts, count_alleles
from pipeline.ancestry.joint import Profile, Stop, solve_jointly
from pipeline.ancestry.joint_kernels import BOUND
from pipeline.ancestry.likelihood import Likelihood
from pipeline.ancestry.reference import prepare_reference
from pipeline.ancestry.solver import solve
from pipeline.ancestry.supervised import JointExpansion
from pipeline.arrays import Calls, Flags, Floats, Integers, spans
from pipeline.errors import InputError, PipelineError, UsageError, require_file
from pipeline.files import atomic
from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.plink import read_bed
from pipeline.genotypes.formats.sets import FAM, read_columns
from pipeline.genotypes.limits import MAX_CALLS_IN_MEMORY

log = logging.getLogger(__name__)

UNKNOWN = -1

_MAX_BYTES_PER_VALUE, _SPARE_BYTES = 200, 2**20
_LABELS_SHOWN = 8
_CACHED_ROWS = 1024
_PEOPLE_AT_ONCE = 96
_ORIENTING_SNPS = 5000  # Enough to tell which allele a .P file describes.


def read_labels(path: Path, samples: int, regions: int) -> tuple[Integers, list[str]]:
    """Each person's region number or `UNKNOWN`, and the labels in order of first appearance."""
    lines = [line.strip().strip('"') for line in _read_lines(path, samples)]
    while len(lines) > samples and not lines[-1]:
        lines.pop()
    if len(lines) != samples:
        raise UsageError(
            f"{path}: has {len(lines):,} lines but the .fam has {samples:,}; give each person one "
            "line, with - for unknown ancestry, and no header"
        )
    labels = [label for label in dict.fromkeys(lines) if label not in ("", "-")]
    if len(labels) != regions:
        shown = ", ".join(label[:30] for label in labels[:_LABELS_SHOWN]) or "none"
        raise UsageError(
            f"{path}: has {len(labels):,} labels ({shown}{', ...' * (len(labels) > _LABELS_SHOWN)})"
            f" but K is {regions}; make them agree, with one label a line and - for unknown"
        )
    number = {label: index for index, label in enumerate(labels)}
    return np.array([number.get(line, UNKNOWN) for line in lines]), labels


def read_frequencies(path: Path, variants: int, regions: int) -> Floats:
    """A .P file's values, (variants, regions). Empty lines do not count."""
    lines = _read_lines(path, variants * regions)
    if (count := sum(1 for line in lines if line.strip())) != variants:
        raise UsageError(
            f"{path}: has {count:,} lines but the .bim has {variants:,}; give each SNP one line, "
            "in the same order, and no header"
        )
    if (values := _frequencies(lines, regions)) is not None:
        return values
    # Bisect to the first bad line, so that one parser decides what is bad.
    first, stop = 0, len(lines)
    while stop - first > 1:
        middle = (first + stop) // 2
        good = _frequencies(lines[first:middle], regions) is not None
        first, stop = (middle, stop) if good else (first, middle)
    raise UsageError(
        f"{path}, line {first + 1}: {lines[first].strip()[:60]!r} is not K = {regions} frequencies;"
        " write numbers from 0 to 1, with decimal points, separated by spaces"
    )


def write_numbers(values: Floats, path: Path) -> None:
    """Write rows of values from -1 to 1 with six decimals, separated by single spaces."""
    if (values < 0).any():
        np.savetxt(path, values, "%.6f")
        return
    with path.open("wb") as file:
        file.writelines(_unsigned_text(values[rows]) for rows in spans(len(values), _CACHED_ROWS))


def _unsigned_text(values: Floats) -> bytes:
    """Format fixed-width values a digit at a time, which is far faster than `np.savetxt`."""
    text = np.empty((*values.shape, len("0.000000 ")), np.uint8)
    rest = np.rint(np.multiply(values, 1e6, dtype=np.float64, order="C")).astype(np.uint32)
    for place in (7, 6, 5, 4, 3, 2, 0):
        tens = rest // 10
        text[..., place], rest = rest - 10 * tens + ord("0"), tens
    text[..., 1], text[..., -1], text[:, -1, -1] = b". \n"
    return text.tobytes()


def _frequencies(lines: list[str], regions: int) -> Floats | None:
    if not any(map(str.strip, lines)):
        return np.empty((0, regions))
    try:
        values = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if values.shape[1] == regions and 0 <= values.min() <= values.max() <= 1 else None


def _read_lines(path: Path, values: int) -> list[str]:
    try:
        if path.stat().st_size > _MAX_BYTES_PER_VALUE * values + _SPARE_BYTES:
            raise UsageError(f"{path}: is far too large for these genotypes; check the file")
        return path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; this mode needs that file") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text; save it as plain UTF-8") from error


@dataclass(frozen=True)
class Request:
    """`regions` is K. `stop` applies if `supervised`; a projection always reaches its optimum."""

    bed: Path
    regions: int
    supervised: bool
    resamples: int = 0
    seed: int = 43
    threads: int = 1
    stop: Stop = field(default_factory=Stop)


def run_admixture(request: Request, folder: Path = Path()) -> list[Path]:
    """Write BASE.K.Q and .P into `folder`, with .Q_se and .Q_bias if there are resamples.

    They replace earlier files of those names, once all are complete.
    """
    if request.bed.suffix != ".bed":
        raise UsageError(f"{request.bed}: is not a .bed; convert it with plink --make-bed")
    members = [request.bed.with_suffix(ending) for ending in (".bed", ".bim", ".fam")]
    for member in members:
        require_file(member, "a set needs its .bed, .bim and .fam")
    if not os.access(folder, os.W_OK):
        raise UsageError(f"{folder.absolute()}: cannot be written to; run from another folder")
    # The results go by row, so IDs may repeat.
    people = read_columns(members[2], FAM, ["IID"]).rename_columns(["sample_id"]).to_pandas()
    genotypes = read_bed(members[0], members[1], people)
    stem = f"{request.bed.stem}.{request.regions}"
    if request.supervised:
        frequencies, statistics = _supervise(request, genotypes)
    else:
        here, beside = (place / f"{stem}.P.in" for place in (folder, request.bed.parent))
        source = beside if beside.exists() and not here.exists() else here
        frequencies, statistics = _project(request, genotypes, source)

    tables = {"Q": BOUND + statistics[0] * (1 - BOUND * request.regions), "P": 1 - frequencies}
    if request.resamples:
        tables |= {"Q_se": statistics[1], "Q_bias": statistics[2]}
    paths = [folder / f"{stem}.{ending}" for ending in tables]
    with ExitStack() as drafts:
        for path, values in zip(paths, tables.values(), strict=True):
            write_numbers(values, draft := drafts.enter_context(atomic(path)))
            # Whoever may not read the genotypes may not read the ancestry either.
            draft.chmod(draft.stat().st_mode & (request.bed.stat().st_mode | 0o600))
    return paths


def _supervise(request: Request, genotypes: Genotypes) -> tuple[Floats, Floats]:
    """Return the alternate allele frequencies, and `_statistics` for every sample."""
    labelled = request.bed.with_suffix(".pop")
    region, labels = read_labels(labelled, len(genotypes.samples), request.regions)
    known, unknown = np.flatnonzero(region != UNKNOWN), np.flatnonzero(region == UNKNOWN)
    if len(unknown) * len(genotypes.variants) > MAX_CALLS_IN_MEMORY:
        raise UsageError(
            f"{labelled}: the unlabelled people have more than {MAX_CALLS_IN_MEMORY:,} calls; "
            "fit fewer together, and project the rest with -P"
        )
    log.info("Columns: %s", ", ".join(labels))
    counts = _count(genotypes, region, request.regions)
    if (uncalled := ~counts.called.any(axis=0)).any():
        label = labels[uncalled.argmax()]
        raise UsageError(f"{labelled}: nobody labelled {label} has any calls; drop that label")
    reference = prepare_reference(counts, genotypes.variants, np.arange(request.regions))

    calls = _load(request, genotypes.select(unknown))
    profile = Profile(calls, reference, np.zeros(len(unknown), np.bool_), request.threads)
    solution = solve_jointly(profile, request.stop)
    if request.stop.rounds == Stop.rounds:
        _require_convergence(solution.converged, request, genotypes.select(unknown))
    elif not solution.converged.all():
        log.warning("stopped short of the optimum, as -C %d asks", request.stop.rounds)

    statistics = np.zeros((3, len(region), request.regions))
    statistics[0, known, region[known]] = 1
    statistics[0, unknown] = solution.proportions
    if request.resamples:
        joint = JointExpansion.of(profile, solution.proportions, reference.block)

        def resample(people: slice) -> None:
            replicates = joint.replicates(request.resamples, request.seed, people)
            statistics[:, unknown[people]] = _statistics(solution.proportions[people], replicates)

        _for_people(resample, len(unknown), request.threads)
    return profile.likelihood.frequencies.T, statistics


def _project(request: Request, genotypes: Genotypes, source: Path) -> tuple[Floats, Floats]:
    """Return the alternate allele frequencies, and `_statistics` for every sample."""
    given = read_frequencies(source, len(genotypes.variants), request.regions)
    frequencies = np.subtract(1, given, out=np.empty(given.shape, np.float32, order="F"))
    frequencies.clip(BOUND, 1 - BOUND, out=frequencies)
    _check_alleles(genotypes, frequencies, source)
    log.info("Frequencies: %s", source)
    block = block_length(genotypes.variants)
    statistics = np.zeros((3, len(genotypes.samples), request.regions))

    def fit(people: slice) -> None:
        some = genotypes.select(people)
        likelihood = Likelihood.of(_load(request, some), frequencies)
        solution = solve(likelihood)
        _require_convergence(solution.converged, request, some)
        statistics[0, people] = solution.proportions
        if request.resamples:
            expansion = expand(likelihood, solution.proportions, block)
            replicates = bootstrap(expansion, request.resamples, request.seed)
            statistics[:, people] = _statistics(solution.proportions, replicates)

    _for_people(fit, len(genotypes.samples), request.threads)
    return frequencies, statistics


def _statistics(proportions: Floats, replicates: Floats) -> Floats:
    """Proportions, their standard errors and their bias, (3, people, regions)."""
    bias = replicates.mean(axis=1) - proportions
    return np.stack([proportions, replicates.std(axis=1, ddof=1), bias])


def _for_people(work: Callable[[slice], None], people: int, threads: int) -> None:
    size = min(_PEOPLE_AT_ONCE, max(1, -(-people // threads)))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, spans(people, size)))


def _count(genotypes: Genotypes, region: Integers, regions: int) -> AlleleCounts:
    alternate, called = np.empty((2, len(genotypes.variants), regions), np.int32)
    known = region != UNKNOWN
    for rows, calls in genotypes.blocks():
        counts = count_alleles(calls[:, known], region[known], regions)
        alternate[rows], called[rows] = counts.alternate, counts.called
    return AlleleCounts(alternate, called)


def _load(request: Request, genotypes: Genotypes) -> Calls:
    calls = genotypes.load().calls[:, :]
    if (uncalled := calls.max(axis=0) < 0).any():
        name = genotypes.samples["sample_id"][uncalled.argmax()]
        raise InputError(f"{request.bed}: {name} has no calls; remove them, as plink --mind does")
    return calls


def _require_convergence(converged: Flags, request: Request, genotypes: Genotypes) -> None:
    if not converged.all():
        name = genotypes.samples["sample_id"][converged.argmin()]
        raise PipelineError(
            f"{request.bed}: the fit of {name} did not converge, so nothing was written; "
            "check their calls, or remove them"
        )


def _check_alleles(genotypes: Genotypes, frequencies: Floats, source: Path) -> None:
    """Refuse frequencies of the other allele, which other programs write and which fit silently."""
    calls = genotypes.calls[:_ORIENTING_SNPS, :_PEOPLE_AT_ONCE]
    leaning = np.where(calls >= 0, calls - 1, 0).mean(axis=1, keepdims=True)
    agreement = leaning * (frequencies[:_ORIENTING_SNPS] - 0.5)
    if (agreement.sum(axis=0) < -5 * np.linalg.norm(agreement, axis=0)).all():
        raise UsageError(
            f"{source}: holds frequencies of the allele in the .bim's fifth column, not the sixth; "
            "subtract them from 1, or make the .bed with the references' allele order"
        )
