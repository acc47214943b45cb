"""Every command, beside the function of `pipeline.api` that does the same work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks import inputs
from pipeline import api


@dataclass(frozen=True)
class Job:
    """A command, a call, or both.

    Attributes:
        command: The words after `pipeline`. They may hold {size}, {plates}, {wells} and {seed}.
        note: What sets this apart from another job of the same command.
        before: A command to run first, untimed.
        given: Makes the call's further arguments, untimed.
    """

    command: str = ""
    call: partial | None = None
    note: str = ""
    before: str = ""
    given: Callable[[], Sequence[object]] = tuple


@dataclass(frozen=True)
class Group:
    """Jobs that run in order in one copy of what `make` makes, for each size and interface."""

    make: inputs.Maker
    unit: str
    sizes: Sequence[int]
    jobs: Sequence[Job]


def _stored(function: Callable[..., object], *arguments: object, **options: object) -> partial:
    return partial(function, "workspace", *arguments, **options)


_PEOPLE = 1, 96, 960
# Relatives, run-mates and flagged samples need more than one person.
_SEVERAL = 12, 96, 960
SUBMIT = Job("submit batch.yaml", partial(api.submit, "batch.yaml"))

_WORKSPACE = [
    Job("submit batch.yaml --dry-run"),
    SUBMIT,
    Job(SUBMIT.command, SUBMIT.call, "when done already"),
    Job("status", _stored(api.list_batches)),
    Job("status batch", _stored(api.batch_status, "batch")),
    Job("logs batch"),
    Job("show C00001", _stored(api.sample_result, "C00001")),
    Job("verify", _stored(api.verify_workspace)),
    Job("export ancestry batch out.Q", _stored(api.export_ancestry, "batch", "out.Q")),
    Job(call=_stored(api.batch_results, "batch")),
    Job(
        call=partial(api.read_results),
        given=lambda: [api.batch_status("workspace", "batch").results],
    ),
    Job(
        call=partial(api.shares_table),
        given=lambda: [api.batch_results("workspace", "batch").ancestry],
    ),
    Job("forget C00001", _stored(api.forget, "C00001")),
]
_NIGHTLY = [
    Job("nightly nightly.yaml", partial(api.nightly, "nightly.yaml"), note)
    for note in ("with new plates", "with nothing new")
]
_REVIEW = [
    Job("review list", _stored(api.review_queue)),
    *(
        Job(
            f"review {action} --sample {sample} --reason checked",
            _stored(api.decide, action, "checked", sample=sample),
        )
        for action, sample in (("clear", "C00010"), ("recollect", "C00011"))
    ),
    Job("review history"),
    Job("resume batch", _stored(api.resume, "batch"), "after those decisions"),
    Job("cancel again", _stored(api.cancel_batch, "again"), before="submit again.yaml --detach"),
]
_PLATE = [
    Job(call=partial(api.read_genotypes, "plate.bed")),
    Job(call=partial(api.estimate, "plate.bed", "panel")),
    Job(SUBMIT.command, SUBMIT.call, "of one plate"),
    Job(call=_stored(api.stored_plate, "plate")),
    *(
        Job(f"export plate plate {file}", _stored(api.export_plate, "plate", file))
        for file in ("out.bed", "out.vcf", "out.vcf.gz")
    ),
]
_EVALUATE = [
    Job(
        "evaluate known batch --truth truth.tsv --output known",
        _stored(api.evaluate_known, "batch", "truth.tsv", "known"),
    ),
    Job(
        "evaluate pedigrees batch --pedigrees pedigrees.tsv --output pedigrees",
        _stored(api.evaluate_pedigrees, "batch", "pedigrees.tsv", "pedigrees"),
    ),
    Job(
        "evaluate relatives batch --output relatives",
        _stored(api.evaluate_relatives, "batch", output="relatives"),
    ),
    Job(
        "evaluate replicates --output replicates",
        _stored(api.evaluate_replicates, output="replicates"),
    ),
    Job(
        "evaluate batch-effect batch --output effect",
        _stored(api.evaluate_batch_effect, "batch", output="effect"),
    ),
]
_PANEL = [
    *(
        Job(f"panel build {file}", partial(api.build_panel, file), note)
        for file, note in (
            ("unrefined.yaml", ""),
            ("panel.yaml", ""),
            ("panel.yaml", "when done already"),
        )
    ),
    Job("panel show panel"),
    *(
        Job(
            f"evaluate leave-one-out {panel} --output {panel}-out",
            partial(api.evaluate_leave_one_out, panel, f"{panel}-out"),
        )
        for panel in ("panel", "unrefined")
    ),
    Job(
        "panel compare unrefined panel --genotypes plates/P001.bed --output compared",
        partial(
            api.compare_panels, "unrefined", "panel", genotypes="plates/P001.bed", output="compared"
        ),
    ),
    Job("panel compare panel panel", partial(api.compare_panels, "panel", "panel")),
]
_ADMIXTURE = [
    Job(f"admixture alone.bed {inputs.REGIONS} -P -B40"),
    Job(f"admixture joint.bed {inputs.REGIONS} --supervised"),
]
_STUDIES = [
    Job(call=partial(api.read_studies, "studies.tsv")),
    Job(
        "authenticity analyse studies.tsv",
        partial(api.analyse_studies),
        given=lambda: [api.read_studies("studies.tsv")],
    ),
]
_PLAN = "authenticity plan --success 0.6 --contamination 0.05 --samples {size}"
_SIMULATE = (
    f"simulate lab --snps {inputs.LAB.snps} --regions {inputs.REGIONS} --references "
    f"{inputs.LAB.references} --plates {{plates}} --plate-size {{wells}} --seed {{seed}}"
)

GROUPS = {
    "start": Group(inputs.nothing, "run", [1], [Job("--help"), Job("demo")]),
    "workspace": Group(inputs.inbox, "people", _PEOPLE, _WORKSPACE),
    "nightly": Group(inputs.inbox, "people", _PEOPLE, _NIGHTLY),
    "review": Group(inputs.workspace, "people", _SEVERAL, _REVIEW),
    "evaluate": Group(inputs.workspace, "people", _SEVERAL, _EVALUATE),
    "plate": Group(inputs.one_plate, "on one plate", _PEOPLE, _PLATE),
    "panel": Group(inputs.candidates, "candidates", (78, 300, 3000), _PANEL),
    "admixture": Group(inputs.admixture_sets, "people", _PEOPLE, _ADMIXTURE),
    "studies": Group(inputs.studies, "studies", (1, 100, 1000), _STUDIES),
    "plan": Group(
        inputs.nothing, "samples", (1, 100, 1000), [Job(_PLAN), Job(f"{_PLAN} --figures figures")]
    ),
    "simulate": Group(inputs.nothing, "people", _PEOPLE, [Job(_SIMULATE)]),
}
