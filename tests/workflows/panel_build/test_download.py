from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import InputError
from pipeline.simulation.world import simulate_world
from pipeline.workflows.panel_build.download import fetch
from pipeline.workflows.progress import unwatched
from tests.panels import build, source


@pytest.fixture
def server(tmp_path):
    """Serves `tmp_path` on loopback. Yields its address and the paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

        def copyfile(self, file, connection):
            connection.write(file.read(3 if "cut" in self.path else -1))

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}", asked
        http.shutdown()


def test_a_set_and_its_table_are_downloaded_once(server, tmp_path):
    address, asked = server
    variants = simulate_world(1500, sex_chromosomes=False).variants
    labels = pd.DataFrame({"sample_id": list("abcdef"), "pop": list("XXYYZZ")})
    source(tmp_path, "set.v1", variants, np.ones((1500, 6), np.int8), labels)
    entry = {
        "genotypes": f"{address}/set.v1.bed",
        "samples": f"{address}/set.v1.csv",
        "columns": {"region": "pop"},
        "exclude_regions": ["Z"],
    }
    for _ in range(2):
        summary = build(tmp_path / "panel", entry, refine=False, cache=tmp_path / "cache")
    assert (summary.references, summary.regions, summary.snps) == (4, 2, 1500)
    assert asked == [f"/set.v1.{ending}" for ending in ("csv", "bed", "bim", "fam")]


@pytest.mark.parametrize(("name", "cause"), [("cut.vcf", "after 3 of 10"), ("absent.vcf", "404")])
def test_a_failed_download_is_not_cached(server, tmp_path, name, cause):
    (tmp_path / "cut.vcf").write_text("0123456789")
    with pytest.raises(InputError, match=f"{name}: the download failed .*{cause}"):
        fetch(f"{server[0]}/{name}?token=secret", tmp_path / "cache", unwatched)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
