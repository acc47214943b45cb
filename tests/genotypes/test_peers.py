"""Other programs read the same calls from the same files, and read what we write."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from pipeline.errors import InputError
from pipeline.genotypes.align import align
from pipeline.genotypes.dataset import ABSENT
from pipeline.genotypes.formats.plink import write_plink
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.interop import as_genotypes
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.store import write_store
from tests.genotypes.people import at_rows, letters
from tests.genotypes.writers import save, vcf_lines

pytestmark = pytest.mark.slow


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def isolated(program):
    """Run a command among other packages, in an environment of its own."""
    start = [
        program("uv"),
        "run",
        "-q",
        "--isolated",
        "--no-compile-bytecode",
        "--no-project",
        "--python",
        sys.executable,
    ]
    return lambda package, *command: run(*start, "--with", package, *command)


def bcftools_letters(bcftools, path):
    """As `letters`, with a row for each alternate allele, in which any other is no call."""
    rows = []
    for line in run(bcftools, "query", "-u", "-f", r"%REF,%ALT[\t%GT]\n", path).splitlines():
        alleles, *calls = line.split("\t")
        ref, *alts = (
            "" if a in ("N", ".", "<*>", "<NON_REF>") else a.upper() for a in alleles.split(",")
        )
        for number, alt in enumerate(alts, start=1):
            named = {"0": ref, str(number): alt}
            pairs = [re.split("[/|]", call.lstrip("/|")) for call in calls]
            known = [len(pair) <= 2 and set(pair) <= set(named) for pair in pairs]
            spelled = ["".join(sorted(named.get(a, "") for a in (pair * 2)[:2])) for pair in pairs]
            if alt or number == 1:
                rows.append([s if ok else "--" for s, ok in zip(spelled, known, strict=True)])
    return rows


def test_every_sample_vcf_agrees_with_bcftools(data, program):
    bcftools, compared = program("bcftools"), 0
    for path in sorted((data / "formats").glob("*/*.[vb]cf*")):
        ids = run(bcftools, "query", "-l", path).splitlines()
        expected = bcftools_letters(bcftools, path) if ids else []
        if not expected:
            with pytest.raises(InputError, match="holds no"):
                read_genotypes(path)
            continue
        plate = read_genotypes(path)
        if plate.likelihoods is not None:  # A record without GT is called from these.
            inferred = np.equal(expected, "--") & plate.likelihoods.any(axis=2)
            expected = np.where(inferred, letters(plate), expected).tolist()
        if plate.masked is not None:
            expected = np.where(plate.masked, "--", expected).tolist()
        assert (plate.samples["sample_id"].tolist(), letters(plate)) == (ids, expected), path
        compared += 1
    assert compared >= 25


def test_every_sample_set_agrees_with_plink(data, program, tmp_path):
    folder, out = data / "formats", tmp_path / "out"
    peds = [path for path in folder.glob("*/*.ped") if "half-missing" not in path.name]
    pgens = [path for path in folder.glob("*/*.pgen") if "dupvar" not in path.name]
    sets = [*folder.glob("*/*.bed"), *pgens, *peds]
    assert len(sets) == 12
    for path in sets:
        prefix = path.with_suffix("")
        if path.suffix == ".ped":
            prefix = tmp_path / "copy"
            shutil.copyfile(
                path.with_name(f"{path.stem.split('plinktest_')[0] or 'plinktest'}.map"),
                f"{prefix}.map",
            )
            path = shutil.copyfile(path, prefix.with_suffix(".ped"))
        flag = {".bed": "--bfile", ".ped": "--pedmap", ".pgen": "--pfile"}[path.suffix]
        run(program("plink2"), flag, prefix, "--make-pgen", "--sort-vars", "--out", out)
        run(program("plink2"), "--pfile", out, "--export", "vcf", "--out", out)
        ours = read_genotypes(path).load()
        theirs = bcftools_letters(program("bcftools"), out.with_suffix(".vcf"))
        order = np.lexsort(
            (
                ours.variants["position"],
                ours.variants["contig"]
                .replace({"X": "23", "Y": "24", "XY": "25", "MT": "26"})
                .astype(int),
            )
        )
        assert letters(at_rows(ours, order)) == theirs, path


def test_real_people_through_plinks_own_conversions(data, program, tmp_path):
    plate = read_genotypes(data / "accuracy" / "single").select(slice(12)).load()
    write_plink(plate, tmp_path / "in")
    conversions = {
        "a.bed": ["plink1.9", "--make-bed"],
        "b.ped": ["plink1.9", "--recode"],
        "c.pgen": ["plink2", "--make-pgen", "vzs"],
        "d.vcf.gz": ["plink2", "--export", "vcf", "bgz"],
        "e.bcf": ["plink2", "--export", "bcf"],
    }
    for name, (plink, *flags) in conversions.items():
        run(program(plink), "--bfile", tmp_path / "in", *flags, "--out", tmp_path / name[0])
        assert_array_equal(
            align(read_genotypes(tmp_path / name), plate.variants).calls, plate.calls
        )


def test_bcftools_indexes_and_reads_our_vcf(people, program, tmp_path):
    write_vcf(people, tmp_path / "a.vcf.gz")
    run(program("bcftools"), "index", tmp_path / "a.vcf.gz")
    assert bcftools_letters(program("bcftools"), tmp_path / "a.vcf.gz") == letters(people)


def test_vcztools_reads_our_store(people, isolated, program, tmp_path):
    plate = people.select(np.arange(7))
    plate.calls[5, 2] = ABSENT
    write_store(plate, tmp_path / "a.vcz")
    (tmp_path / "a.vcf").write_text(
        isolated("vcztools==0.1.2", "vcztools", "view", tmp_path / "a.vcz")
    )
    assert bcftools_letters(program("bcftools"), tmp_path / "a.vcf") == letters(plate)
    positions = plate.variants.query("contig == '2'")["position"].tolist()[3:9]
    region = ("-r", f"2:{positions[0]}-{positions[-1]}", tmp_path / "a.vcz")
    found = isolated("vcztools==0.1.2", "vcztools", "query", "-f", r"%POS %FILTER\n", *region)
    assert found.splitlines() == [f"{position} PASS" for position in positions]
    viewed = isolated("vcztools==0.1.2", "vcztools", "view", "-H", *region)
    assert [int(line.split()[1]) for line in viewed.splitlines()] == positions


def test_vcztools_reads_phase_quality_and_likelihoods(isolated, tmp_path):
    lines = vcf_lines("ab", [])
    lines.append(("1", 5, ".", "A", "G", *"...", "GT:GQ:PL", "1|0:40:40,0,200", "0/0"))
    write_store(read_genotypes(save(tmp_path / "a.vcf", lines)), tmp_path / "a.vcz")
    row = isolated("vcztools==0.1.2", "vcztools", "view", "-H", tmp_path / "a.vcz").split()
    call = dict(zip(row[8].split(":"), row[9].split(":"), strict=True))
    assert (call["GT"], call["GQ"], call["PL"]) == ("1|0", "40", "40,0,200")


def test_we_read_bio2zarrs_store(data, isolated, program, tmp_path):
    source = shutil.copy(data / "formats" / "vcf_plink_bio2zarr" / "sample.vcf.gz", tmp_path)
    run(program("bcftools"), "index", source)
    isolated("bio2zarr[vcf]", "vcf2zarr", "convert", source, tmp_path / "a.vcz")
    theirs, ours = read_genotypes(tmp_path / "a.vcz").load(), read_genotypes(Path(source))
    assert theirs.variants.equals(ours.variants)
    assert_array_equal(theirs.calls, ours.calls)


# The peers hold numpy and pandas back, so their objects cross over as plain data.
AS_JSON = """
import json, sys
def show(value):
    print(json.dumps(value.to_dict(), default=bytes.decode))
"""


def test_sgkit_reads_our_store_and_we_take_its_dataset(people, isolated, tmp_path):
    write_store(people, tmp_path / "a.vcz")
    write_plink(people, tmp_path / "a")
    script = """
import sgkit, sgkit.io.plink
show(sgkit.count_call_alleles(sgkit.load_dataset(sys.argv[1] + ".vcz"))["call_allele_count"])
show(sgkit.io.plink.read_plink(path=sys.argv[1]))
stored = sgkit.load_dataset(sys.argv[1] + ".vcz")
copies = sgkit.stats.pca.count_call_alternate_alleles(stored).call_alternate_allele_count
usable = ((copies >= 0).all("samples") & (copies.std("samples") > 0)).compute()
show(sgkit.pca(stored.sel(variants=usable), n_components=2).sample_pca_projection)
"""
    output = isolated("sgkit[plink]==0.10.0", "python", "-c", AS_JSON + script, tmp_path / "a")
    counts, dataset, components = map(json.loads, output.splitlines())
    assert np.isfinite(components["data"]).sum() == 2 * len(people.samples)
    assert_array_equal(np.array(counts["data"])[..., 1], np.maximum(people.calls, 0))
    taken = as_genotypes(xr.Dataset.from_dict(dataset))
    assert taken.samples[["sample_id", "sex"]].equals(people.samples)
    assert_array_equal(align(taken, people.variants).calls, people.calls)


def test_pandas_plink_reads_the_same_calls(data, isolated):
    bed = data / "families" / "hapmap2_trios.bed"
    script = """
import pandas_plink
show(pandas_plink.read_plink1_bin(sys.argv[1], verbose=False)[:10])
"""
    output = isolated("pandas-plink==2.3.2", "python", "-c", AS_JSON + script, bed)
    theirs = as_genotypes(xr.DataArray.from_dict(json.loads(output))).load()
    ours = read_genotypes(bed).select(slice(10)).load()
    assert theirs.variants.equals(ours.variants)
    assert theirs.samples.equals(ours.samples[["sample_id", "sex"]])
    assert_array_equal(theirs.calls, ours.calls)
