import shutil
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.errors import InputError
from pipeline.execution.progress import unwatched
from pipeline.genotypes.formats import spool
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.packed import unpack
from pipeline.panel.inputs import fetch
from pipeline.panel.panel import open_panel
from pipeline.settings import load_settings
from pipeline.simulation.world import simulate_world
from tests.panels import build, source

CONF = Path(__file__).parents[2] / "conf"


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


def test_the_1000_genomes_example_builds_from_files_like_the_real_ones(
    server, tmp_path, data, monkeypatch
):
    address, asked = server
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1000)  # As with the real file's 2.4 million SNPs.
    home = "https://ftp.1000genomes.ebi.ac.uk"
    text = (CONF / "panel-1000-genomes.yaml").read_text().replace(home, address)
    (tmp_path / "panel.yaml").write_text(f"{text}snps: array.txt\ncache: cache\nrefine: false\n")
    shutil.copy(CONF / "regions-1000-genomes.csv", tmp_path)
    settings = load_settings(tmp_path / "panel.yaml", api.PanelSettings)
    vcf, table = (
        tmp_path / url.removeprefix(f"{address}/")
        for url in (settings.sources[0].genotypes, settings.sources[0].samples)
    )

    labels = pd.read_csv(data / "1kg/samples.tsv", sep="\t")
    # Not everyone in the table was put on the array, and the table's header has spare tabs.
    arrayed = labels[labels["region"] != "BEB"].groupby("region").head(3).index
    people = api.read_genotypes(data / "1kg/1kg.bed").select(arrayed.to_numpy()).load()
    people = replace(people, variants=people.variants[:2400], calls=people.calls[:2400])
    vcf.parent.mkdir(parents=True)
    write_vcf(people, vcf)
    rows = labels.to_csv(sep="\t", index=False, header=False)
    table.write_text(f"sample\tpop\tsuper_pop\tgender\t\t\n{rows}")
    (tmp_path / "array.txt").write_text("\n".join(people.variants["id"][::2]))

    for _ in range(2):
        api.build_panel(settings)
    panel = open_panel(settings.output)
    assert len(asked) == 2
    assert (len(panel.regions), len(panel.samples), len(panel.continents)) == (20, 60, 5)
    kept = people.select(
        np.flatnonzero(people.samples["sample_id"].isin(panel.samples["sample_id"]))
    )
    assert len(panel.variants) == 1200
    np.testing.assert_array_equal(unpack(panel.bits, 1200), kept.calls[::2])


@pytest.mark.parametrize(("name", "cause"), [("cut.vcf", "after 3 of 10"), ("absent.vcf", "404")])
def test_a_failed_download_is_not_cached(server, tmp_path, name, cause):
    (tmp_path / "cut.vcf").write_text("0123456789")
    with pytest.raises(InputError, match=f"{name}: the download failed .*{cause}"):
        fetch(f"{server[0]}/{name}?token=secret", tmp_path / "cache", unwatched)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
