"""Entering a batch in the ledger under its name."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.errors import UsageError, as_configuration
from pipeline.workflows.batch.plan import Plan, make_plan
from pipeline.workflows.batch.sample_sheet import check_sheet
from pipeline.workflows.batch.settings import BatchSettings
from pipeline.workflows.storage.batches import batch_lock
from pipeline.workflows.storage.ledger import Ledger, now, open_ledger
from pipeline.workflows.storage.locks import lock
from pipeline.workflows.storage.workspace import Workspace


def check_batch(settings: BatchSettings) -> Plan:
    """Find every input, read the tables and check the batch's name. Nothing is made or started."""
    plan = _plan(settings)
    with as_configuration():
        for plate in plan.plates:
            if plate.sheet:
                check_sheet(plate.sheet.path, plate.genotypes)
    return plan


def _plan(settings: BatchSettings) -> Plan:
    workspace = Workspace(settings.workspace)
    if not workspace.ledger.exists():
        return make_plan(settings, None)
    with open_ledger(workspace) as ledger:
        plan = make_plan(settings, ledger)
        _refuse_other_inputs(ledger, plan)
        return plan


def enter_batch(settings: BatchSettings) -> None:
    """Record a batch in its workspace, for `resume_batch` to run."""
    with entered(settings):
        pass


@contextmanager
def entered(settings: BatchSettings) -> Iterator[tuple[Workspace, Ledger]]:
    """Record a batch, and keep others from running it meanwhile."""
    plan = _plan(settings)
    workspace = Workspace.create(settings.workspace, settings.workspace_group)
    with claimed(workspace, settings.name), open_ledger(workspace) as ledger:
        with ledger.transaction():
            _refuse_other_inputs(ledger, plan)
            _enter(ledger, plan)
        yield workspace, ledger


@contextmanager
def claimed(workspace: Workspace, name: str) -> Iterator[None]:
    """Be the only process that runs a batch, and keep `forget` out of the workspace."""
    running = f"batch {name} is already running; `pipeline status {name}` shows it"
    with lock(workspace, batch_lock(name), busy=running), lock(workspace, "workspace", shared=True):
        yield


def _refuse_other_inputs(ledger: Ledger, plan: Plan) -> None:
    """A name stands for its inputs. Only what has given no results may be corrected under it."""
    for row in ledger.run("SELECT * FROM batches WHERE name = ?", plan.settings.name):
        earlier = Plan.model_validate_json(row["plan"])
        read = ledger.column("SELECT DISTINCT digest FROM samples WHERE batch = ?", row["id"])
        kept = {p.digest: (p.name, p.sheet_digest) for p in reversed(earlier.plates)}
        offered = {p.digest: (p.name, p.sheet_digest) for p in reversed(plan.plates)}
        has_results = read or (row["finished"] and earlier.studies)
        if (
            row["name"] != plan.settings.name
            or (has_results and earlier.method_digest != plan.method_digest)
            or any(kept[digest] != offered.get(digest) for digest in read)
        ):
            raise UsageError(
                f"batch {row['name']} exists with other inputs or settings; "
                "give this one a new name, and the earlier results will be kept"
            )


def _enter(ledger: Ledger, plan: Plan) -> None:
    name = plan.settings.name
    statement = """
        INSERT INTO batches (name, plan, state, submitted) VALUES (?, ?, 'running', ?)
        ON CONFLICT (name) DO UPDATE SET plan = excluded.plan RETURNING id
    """
    (batch,) = ledger.column(statement, name, plan.model_dump_json(), now())
    ledger.run("DELETE FROM submissions WHERE batch = ?", batch)
    for plate in plan.plates:
        statement = "INSERT INTO submissions VALUES (?, ?, ?, ?)"
        ledger.run(statement, batch, plate.name, plate.digest, plate.sheet_digest)
