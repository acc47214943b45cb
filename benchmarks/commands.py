"""Time the commands on one sample, one plate and ten plates, and a whole plate beside the peer.

uv run python -m benchmarks.commands [--peer PATH/TO/fastmixture2]
"""

import argparse
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.fit import time_peer
from benchmarks.scaling import PIPELINE, children_seconds, prepare
from pipeline import api
from pipeline.genotypes.align import align
from pipeline.genotypes.formats.plink import write_plink
from pipeline.panel.summary import describe_panel
from pipeline.simulation.scenario import Scenario
from pipeline.workflows.panels import PanelHandle

PLATES = 10


def time_commands(folder, panel, plates, truth):
    """Wall and CPU seconds of each command, in a new workspace in `folder`."""
    folder.mkdir()
    entries = [{"name": plate.stem, "genotypes": str(plate)} for plate in plates]
    batch = {"name": "batch", "panel": str(panel), "plates": entries}
    (folder / "batch.yaml").write_text(yaml.safe_dump(batch))
    person = api.read_genotypes(plates[0]).samples["sample_id"][0]
    commands = {
        "submit": ["submit", "batch.yaml"],
        "submit, when done already": ["submit", "batch.yaml"],
        "--help": ["--help"],
        "status": ["status"],
        "review list": ["review", "list"],
        "show": ["show", person],
        "verify": ["verify"],
        "export plate": ["export", "plate", plates[0].stem, "out.bed"],
        "export ancestry": ["export", "ancestry", "batch", "out.Q"],
        "evaluate known": ["evaluate", "known", "batch", "--truth", truth],
        "forget": ["forget", person],
    }
    seconds = {}
    for label, words in commands.items():
        started, cpu = time.monotonic(), children_seconds()
        subprocess.run([*PIPELINE, *words], cwd=folder, capture_output=True, check=True)
        seconds[label] = time.monotonic() - started, children_seconds() - cpu
    return seconds


def time_peer_on(peer, panel, plate):
    """The peer's fit and bootstrap alone, given the plate's calls at the panel's SNPs."""
    loaded = PanelHandle(panel, describe_panel(panel).checksum).load()
    genotypes, variants = api.read_genotypes(plate).load(), loaded.panel.variants
    aligned = replace(genotypes, variants=variants, calls=align(genotypes, variants).calls)
    return time_peer(peer.absolute(), aligned, loaded.reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="the fastmixture2 program")
    parser.add_argument("--folder", type=Path, help="keep the simulated lab here, or use it again")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        folder = (options.folder or scratch / "lab").absolute()
        lab = prepare(folder, Scenario(700_000, 100_000, 26, 3000, PLATES, ancient=0, faults=False))
        panel, plates = folder / "panels/world", sorted(folder.glob("plates/*.bed"))[:PLATES]
        write_plink(api.read_genotypes(plates[0]).select(slice(1)), scratch / "one")
        api.estimate(scratch / "one.bed", panel)  # Compiles the kernels.
        sizes = {"1 sample": [scratch / "one.bed"], "1 plate": plates[:1], "10 plates": plates}
        one, plate, ten = columns = [
            time_commands(scratch / size, panel, files, lab.truth) for size, files in sizes.items()
        ]
        print("| Wall seconds |", *(f"{size} |" for size in sizes), "\n|---|---|---|---|")
        for label in one:
            print(f"| `{label}` |", *(f"{column[label][0]:.2g} |" for column in columns))
        further = (ten["submit"][1] - plate["submit"][1]) / (PLATES - 1)
        print(f"\nEach further plate takes {further:.2g} CPU seconds.")
        if options.peer:
            theirs = time_peer_on(options.peer, panel, plates[0])
            print(
                f"The peer takes {theirs:.3g} s: {theirs / plate['submit'][0]:.1f} times a plate."
            )


if __name__ == "__main__":
    main()
