"""CPU time and size of the pages, on a simulated plate and a panel of 26 regions."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import time_call
from pipeline import api
from pipeline.panel.panel import describe_panel
from pipeline.panel.polygons import outline_regions
from pipeline.panel.record import read_record
from pipeline.reports.batch import batch_page
from pipeline.reports.panel import panel_page
from pipeline.simulation.scenario import Scenario, simulate
from tests.reports.many_plates import many_plates

# A new process, so that imports, templates and the map's outlines are paid for. What a batch has
# loaded anyway is loaded before the clock starts.
COLD = """
import gc, sys, time
gc.set_threshold(100_000)  # As the command line does.
from pathlib import Path
import pipeline.batch.fit
from pipeline.panel.loaded import PanelHandle
from pipeline.panel.panel import describe_panel
from pipeline.results import read_results
folder, panel, out = map(Path, sys.argv[1:])
results, handle = read_results(folder), PanelHandle(panel, describe_panel(panel).checksum)
handle.load()
times = [time.process_time()]
import matplotlib.figure, matplotlib.backends.backend_pdf, matplotlib.backends.backend_svg
times.append(time.process_time())
from pipeline.reports.batch import batch_page, write_figures
(out / "report.html").write_text(batch_page(results, folder), encoding="utf-8")
times.append(time.process_time())
write_figures(results, out / "figures")
times.append(time.process_time())
from pipeline.batch.report import people, write_people
write_people(people(results, out), handle)
print(*times, time.process_time())
"""


def measure(home: Path) -> list[tuple[str, float, int]]:
    scenario = Scenario(20_000, regions=26, references=1_000, plates=1, ancient=0, faults=False)
    lab, panel = simulate(home, scenario), home / "panels/world"
    api.build_panel(lab.panel)
    results, folder = api.submit(lab.batch), home / "workspace/batches/simulated"
    (home / "out/reports").mkdir(parents=True)
    command = [sys.executable, "-c", COLD, folder, panel, home / "out"]
    seconds = np.diff([float(word) for word in subprocess.check_output(command).split()])
    cold = {
        "Importing matplotlib": "none",
        "Batch report, 1 plate": "report.html",
        "Its two figures, as SVG and PDF": "figures/*",
        "Its 96 personal pages": "reports/*",
    }
    sizes = [
        max((path.stat().st_size for path in (home / "out").glob(pattern)), default=0)
        for pattern in cold.values()
    ]
    large, record = many_plates(results, 100), read_record(panel)
    pages = {
        "Batch report, 100 plates": lambda: batch_page(large, home),
        "Polygons and report of an unrefined panel": lambda: panel_page(
            describe_panel(panel), record, outline_regions(record)
        ),
    }
    return [
        *zip(cold, seconds, sizes, strict=True),
        *((name, time_call(page), len(page().encode())) for name, page in pages.items()),
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        rows = measure(Path(scratch))
    print("| Pages | CPU seconds | Largest file, kB |\n|---|---|---|")
    for name, seconds, size in rows:
        print(f"| {name} | {seconds:.2f} | {size / 1000:,.0f} |")
