import hashlib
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
from pipeline.panel.download import fetch, series
from pipeline.panel.panel import open_panel
from pipeline.settings import load_settings
from pipeline.simulation.world import simulate_world
from tests.genotypes.people import at_rows
from tests.panels import build, source, write_calls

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
            if not self.headers["Range"] or "plain" in self.path:
                return super().do_GET()
            path = tmp_path / self.path[1:].partition("?")[0]
            if self.headers["If-Range"] != self.date_time_string(path.stat().st_mtime):
                return super().do_GET()
            rest = path.read_bytes()[int(self.headers["Range"][6:-1]) :]
            self.send_response(206)
            self.send_header("Content-Length", len(rest))
            self.send_header("Last-Modified", self.headers["If-Range"])
            self.end_headers()
            return self.wfile.write(rest[:3] if "cut" in self.path else rest)

        def copyfile(self, file, connection):
            connection.write(file.read(3 if "cut" in self.path else -1))

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}", asked
        http.shutdown()


def test_a_set_and_its_table_are_downloaded_once(server, tmp_path, lean_builds):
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
    server, tmp_path, data, monkeypatch, lean_builds
):
    address, asked = server
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1000)  # As with the real files.
    home = "https://ftp.1000genomes.ebi.ac.uk"
    text = (CONF / "panel-1000-genomes.yaml").read_text().replace(home, address)
    assert "{1..22}" in text
    text = text.replace("{1..22}", "{1..3}")
    (tmp_path / "panel.yaml").write_text(f"{text}cache: cache\nrefine: false\n")
    shutil.copy(CONF / "regions-1000-genomes.csv", tmp_path)
    settings = load_settings(tmp_path / "panel.yaml", api.PanelSettings)
    entry = settings.sources[0]
    table, tree, *vcfs = (
        tmp_path / url.removeprefix(f"{address}/")
        for url in (entry.samples, entry.checksums, *series(entry.genotypes))
    )

    labels = pd.read_csv(data / "1kg/samples.tsv", sep="\t").groupby("region").head(2)
    people = api.read_genotypes(data / "1kg/1kg.bed").select(labels.index.to_numpy()).load()
    people = at_rows(people, np.flatnonzero(people.variants["contig"].isin(list("123")))[::2])
    # The release is phased, names no SNP, and has spare tabs in its table's header.
    first = np.where(people.calls == 1, np.arange(len(labels)) % 2, people.calls // 2)
    people = replace(people, variants=people.variants.assign(id=""), phase=first.astype(np.int8))
    table.parent.mkdir(parents=True)
    rows = labels.to_csv(sep="\t", index=False, header=False)
    table.write_text(f"sample\tpop\tsuper_pop\tgender\t\t\n{rows}")
    listing = [f"ftp/older/{vcfs[0].name}\tfile\t1\tTue Mar 16 2021\t{'0' * 32}"]
    for number, vcf in enumerate(vcfs, start=1):
        write_vcf(people.at(np.flatnonzero(people.variants["contig"] == str(number))), vcf)
        checksum = hashlib.md5(vcf.read_bytes()).hexdigest()
        listing.append(
            f"{vcf.relative_to(tmp_path / 'vol1')}\tfile\t1\tTue Mar 16 2021\t{checksum}"
        )
    tree.write_text("\n".join(listing))

    def list_array(variants):
        write_calls(tmp_path / "array", variants, np.zeros((len(variants), 1), np.int8), ["x"])
        (tmp_path / "array.bed").unlink()

    array = people.variants[::2].assign(id=lambda rows: "rs" + rows.index.astype(str))
    list_array(array.assign(position=array["position"] + 1))
    with pytest.raises(InputError, match=r"only 0 of its SNPs are in .*genome build"):
        api.build_panel(settings)
    list_array(array)
    sound = vcfs[1].read_bytes()
    vcfs[1].write_bytes(sound[:-1] + b"x")
    with pytest.raises(InputError, match=r"chr2.* does not match its checksum"):
        api.build_panel(settings)
    vcfs[1].write_bytes(sound)
    for _ in range(2):
        api.build_panel(settings)

    panel = open_panel(settings.output)
    assert len(asked) == 2 + 3 + 1
    assert not list((tmp_path / "cache").rglob("*.gz"))
    assert (len(panel.regions), len(panel.samples), len(panel.continents)) == (21, 42, 5)
    assert list(panel.variants["id"]) == list(array["id"])
    kept = people.samples["sample_id"].isin(panel.samples["sample_id"])
    np.testing.assert_array_equal(unpack(panel.bits, len(array)), people.calls[::2, kept])
    assert panel.haplotypes is not None


def test_a_labelled_region_with_nobody_genotyped_is_refused_by_name(tmp_path):
    variants = simulate_world(1500, sex_chromosomes=False).variants
    labels = pd.DataFrame({"sample_id": list("abcd"), "region": list("XXYY")})
    entry = source(tmp_path, "set", variants, np.ones((1500, 4), np.int8), labels)
    labels.loc[4] = "e", "Tamil"
    labels.to_csv(entry["samples"], index=False)
    with pytest.raises(InputError, match="nobody of Tamil is in the genotypes"):
        build(tmp_path / "panel", entry, refine=False)


def test_a_download_goes_on_from_where_it_was_cut(server, tmp_path):
    (tmp_path / "cut.vcf").write_text("0123456789")
    assert fetch(f"{server[0]}/cut.vcf", tmp_path / "cache", unwatched).read_text() == "0123456789"
    assert len(server[1]) == 4


@pytest.mark.parametrize(
    ("name", "cause"), [("plain-cut.vcf", "after 3 of 10"), ("absent.vcf", "404")]
)
def test_a_failed_download_is_not_taken_for_the_file(server, tmp_path, name, cause):
    (tmp_path / "plain-cut.vcf").write_text("0123456789")
    for _ in range(2):
        with pytest.raises(InputError, match=f"{name}: the download failed .*{cause}"):
            fetch(f"{server[0]}/{name}?token=secret", tmp_path / "cache", unwatched)
