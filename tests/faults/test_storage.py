"""Full disks, and files that are lost or damaged."""

import resource
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline.errors import StorageError
from pipeline.files import remove
from pipeline.workspace.verify import verify_workspace
from tests.conftest import unavailable
from tests.processes import running

pytestmark = pytest.mark.slow


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def a_chunk(trial):
    chunks = trial.workspace.glob("plates/*/genotypes.zarr/call_genotype/**/[0-9]*")
    return min(filter(Path.is_file, chunks))


@pytest.fixture
def small_disk(tmp_path, program):
    """Words that run a command where `tmp_path/disk` is a tmpfs, and that folder from outside."""
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo mounted && exec sleep infinity'
    command = program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, disk
    with running(*command, stdout=subprocess.PIPE) as keeper:
        if not keeper.stdout.readline():
            unavailable("this user may not make a mount namespace")
        inside = program("nsenter"), f"--target={keeper.pid}", "--user", "--mount"
        yield (*inside, "--preserve-credentials"), Path(f"/proc/{keeper.pid}/root{disk}")


@pytest.mark.parametrize(
    ("stage", "workers"), [("ingest", 1), ("sample-qc", 2), ("paint", 1), ("report", 1)]
)
def test_a_disk_that_fills_up(trial, small_disk, stage, workers):
    inside, disk = small_disk
    options = "--workspace", trial.home / "disk/workspace", "--workers", workers
    with trial.submit(*options, gates=[stage], prefix=inside) as submitter:
        gate = trial.held(stage, submitter)
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(2**26))
        with suppress(OSError), (disk / "workspace/logs/night.log").open("ab", 0) as log:
            log.write(bytes(2**16))  # The log's last block still had room.
        gate.unlink()
        status, line = trial.ending(submitter)
    assert status == 1
    assert "disk/workspace" in line
    assert "space" in line.replace("workspace", "")
    shutil.copytree(disk / "workspace", trial.workspace)  # As one would, to a larger disk.
    assert not trial.results.exists()
    assert trial.state in ("failed", "interrupted")
    trial.resume()
    trial.assert_undisturbed()


def test_a_limit_on_the_size_of_files(trial):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**12, 2**12))

    with trial.submit(preexec_fn=limit_files) as submitter:
        status, line = trial.ending(submitter)
    assert status == 1
    assert "space" in line.replace("workspace", "")
    assert not trial.results.exists()
    trial.run_here()
    trial.assert_undisturbed()


@pytest.mark.parametrize("harm", [remove, flip_a_bit])
def test_a_chunk_harmed_during_a_batch_stops_it_and_is_stored_again(trial, harm):
    def harm_once_stored(stage, done, total):
        if (stage, done) == ("ingest", total):
            harm(a_chunk(trial))

    with pytest.raises(StorageError, match=r"genotypes\.zarr"):
        trial.run_here(harm_once_stored)
    assert (trial.state, trial.results.exists()) == ("failed", False)
    assert verify_workspace(trial.workspace).faults
    trial.resume()
    trial.assert_undisturbed()


@pytest.mark.parametrize("harm", [remove, flip_a_bit])
def test_a_harmed_chunk_without_its_source_fails_that_plate_alone(trial, harm):
    sources = trial.home / "sources"
    originals = Path(trial.settings["plates"][0]["genotypes"]).parent
    shutil.copytree(originals, sources, ignore=shutil.ignore_patterns("workspace"))
    trial.run_here(plates=[{"name": name, "genotypes": f"sources/{name}.bed"} for name in "AB"])
    shutil.rmtree(sources)
    harm(chunk := a_chunk(trial))
    again = trial.run_here(name="again", plates=[{"name": "A"}, {"name": "B"}])
    assert (again.state, again.plates) == ("partial", {"passed": 1, "failed": 1})
    assert str(chunk) in again.message


def test_damaged_checkpoints_are_computed_again(trial):
    def stop(stage, done, total):
        if stage == "authenticity":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trial.run_here(stop)
    for checkpoint in (trial.workspace / "work/night").iterdir():
        flip_a_bit(checkpoint)
    assert {"sample-qc", "duplicates", "kinship", "bootstrap"} <= set(trial.resume())
    trial.assert_undisturbed()


def test_an_unreadable_plate_spares_the_good_ones(trial):
    good = Path(trial.settings["plates"][0]["genotypes"])
    for suffix in (".bed", ".bim", ".fam"):
        shutil.copy(good.with_suffix(suffix), trial.home / f"cut{suffix}")
    (trial.home / "cut.bed").write_bytes(good.read_bytes()[:1000])
    plates = [{"name": "cut", "genotypes": "cut.bed"}, *trial.settings["plates"]]
    mixed = replace(trial, settings=trial.settings | {"plates": plates})
    with mixed.submit("--workers", 2) as submitter:
        assert mixed.ending(submitter)[0] == 1
    assert mixed.state == "partial"
    assert "cut.bed" in (mixed.results / "plates.tsv").read_text()
    assert {name for name, _ in mixed.digests().items() ^ mixed.expected.items()} == {"plates.tsv"}
