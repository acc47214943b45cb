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
        given: Makes the call's further arguments from the size and seed, untimed.
    """

    command: str = ""
    call: partial | None = None
    note: str = ""
    before: str = ""
    given: Callable[[int, int], Sequence[object]] = lambda size, seed: ()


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
    Job("submit batch.yaml --dry-run", partial(api.dry_run, "batch.yaml")),
    SUBMIT,
    Job(SUBMIT.command, SUBMIT.call, "when done already"),
    Job("status", _stored(api.list_batches)),
    Job("status batch", _stored(api.batch_status, "batch")),
    Job("logs batch", _stored(api.batch_log, "batch")),
    Job("show C00001", _stored(api.sample_result, "C00001")),
    Job(call=_stored(api.sample_history, "C00001")),
    Job("relatives C00001", _stored(api.sample_relatives, "C00001")),
    Job("verify", _stored(api.verify_workspace)),
    Job("verify --repair", _stored(api.repair_workspace)),
    Job("export results out.tsv", _stored(api.export_results, "out.tsv")),
    Job(call=_stored(api.current_results)),
    Job("export genotypes batch out.bed", _stored(api.export_genotypes, "batch", "out.bed")),
    Job("export phased batch out.vcf.gz", _stored(api.export_phased, "batch", "out.vcf.gz")),
    Job("export ancestry batch out.Q", _stored(api.export_ancestry, "batch", "out.Q")),
    Job(call=_stored(api.batch_results, "batch")),
    Job(
        call=partial(api.read_results),
        given=lambda size, seed: [api.batch_status("workspace", "batch").results],
    ),
    Job(
        call=partial(api.shares_table),
        given=lambda size, seed: [api.batch_results("workspace", "batch").ancestry],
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
    Job("review history", _stored(api.review_history)),
    Job("resume batch", _stored(api.resume, "batch"), "after those decisions"),
    Job("cancel again", _stored(api.cancel_batch, "again"), before="submit again.yaml --detach"),
]
_PLATE = [
    Job(call=partial(api.read_genotypes, "plate.bed")),
    Job("estimate plate.bed --panel panel", partial(api.estimate, "plate.bed", "panel")),
    Job(SUBMIT.command, SUBMIT.call, "of one plate"),
    Job(call=_stored(api.stored_plate, "plate")),
    Job("export plate plate out.bed", _stored(api.export_plate, "plate", "out.bed")),
    Job("export plate plate out.vcf"),
    Job("export plate plate out.vcf.gz"),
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
        "evaluate batch-effect batch --people 2 --output effect",
        _stored(api.evaluate_batch_effect, "batch", people=2, output="effect"),
    ),
]
# Each slow path, refining and leaving out, is taken through one interface only.
_PANEL = [
    Job("panel build unrefined.yaml", partial(api.build_panel, "unrefined.yaml"), "unrefined"),
    Job("panel build panel.yaml"),
    Job("panel build panel.yaml", note="when done already"),
    Job("panel show unrefined", partial(api.panel_record, "unrefined")),
    Job("evaluate leave-one-out panel --output left-out", note="as the build recorded it"),
    Job(call=partial(api.evaluate_leave_one_out, "unrefined", "left-out"), note="unrefined"),
    Job("panel compare panel panel", note="on the references"),
    Job(
        "panel compare unrefined unrefined --genotypes plates/P001.bed",
        partial(api.compare_panels, "unrefined", "unrefined", genotypes="plates/P001.bed"),
        "on a plate",
    ),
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
        given=lambda size, seed: [api.read_studies("studies.tsv")],
    ),
]
_PLAN = "authenticity plan --success 0.6 --contamination 0.05 --samples {size}"
_PLANS = [
    Job(
        _PLAN,
        partial(api.plan_study),
        given=lambda size, seed: [api.Design(success=0.6, contamination=0.05, samples=size)],
    ),
    Job(f"{_PLAN} --figures figures"),
]
_SIMULATE = Job(
    f"simulate lab --snps {inputs.LAB.snps} --regions {inputs.REGIONS} --references "
    f"{inputs.LAB.references} --plates {{plates}} --plate-size {{wells}} --seed {{seed}} "
    "--ancient 0 --no-faults",
    partial(api.simulate, "lab"),
    given=lambda size, seed: [inputs.scenario(size, seed)],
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
    "plan": Group(inputs.nothing, "samples", (1, 100, 1000), _PLANS),
    "simulate": Group(inputs.nothing, "people", _PEOPLE, [_SIMULATE]),
}
