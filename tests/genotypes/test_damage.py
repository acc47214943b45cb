"""A damaged file is refused in one line that names it, or else gives no wrong call."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError
from pipeline.genotypes import limits
from pipeline.genotypes.align import align
from pipeline.genotypes.formats.vcf_export import write_vcf
from pipeline.genotypes.read import read_genotypes
from pipeline.genotypes.sources import source_files
from tests.genotypes import writers
from tests.genotypes.people import edited, letters, make_people, swapped
from tests.genotypes.writers import WRITERS, compress

FEW = make_people(24, ("Ann", "Bob", "Cy"))
BINARY = (b"\x6c\x1b", b"GENO", b"TGENO")


def drop_line(content, at):
    start = content.rfind(b"\n", 0, at) + 1
    return content[:start] + content[at:].partition(b"\n")[2]


def repeat_line(content, at):
    start = content.rfind(b"\n", 0, at) + 1
    return content[:at] + b"".join(content[at:].partition(b"\n")[:2]) + content[start:]


DAMAGE = {
    "cut": lambda content, at: content[:at],
    "zeros": lambda content, at: content[:at] + bytes(20) + content[at + 20 :],
    "not text": lambda content, at: content[:at] + b"\xff" + content[at + 1 :],
    "junk": lambda content, at: content[:at] + b"?" + content[at + 1 :],
    "quote": lambda content, at: content[:at] + b'"' + content[at:],
    "tab": lambda content, at: content[:at] + b"\t" + content[at:],
    "break": lambda content, at: content[:at] + b"\n" + content[at:],
    "return": lambda content, at: content[:at] + b"\r" + content[at:],
    "drop line": drop_line,
    "repeat line": repeat_line,
}


def read_or_refuse(source, manifest=None):
    try:
        return read_genotypes(source, manifest).load()
    except InputError as error:
        message = str(error)
    assert message.startswith(str(source if source.is_dir() else source.parent))
    assert "\n" not in message
    assert "; " in message
    return None


def assert_no_wrong_call(plate):
    calls = align(plate, FEW.variants).calls
    for column, name in enumerate(plate.samples["sample_id"]):
        for person in np.flatnonzero(FEW.samples["sample_id"] == name):
            assert ((calls[:, column] == FEW.calls[:, person]) | (calls[:, column] < 0)).all()


def check_damage(name, rng):
    with tempfile.TemporaryDirectory() as folder:
        source = WRITERS[name](FEW, Path(folder))
        file = rng.choice(source_files(source))
        content = file.read_bytes()
        # Packed calls have no checksum: any bytes of the right length are valid.
        kind = "cut" if content.startswith(BINARY) else rng.choice(list(DAMAGE))
        file.write_bytes(DAMAGE[kind](content, rng.integers(len(content))))
        if plate := read_or_refuse(source):
            assert_no_wrong_call(plate)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_damaged_files(name, seed):
    check_damage(name, np.random.default_rng(seed))


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_many_damaged_files(name):
    for seed in range(100):
        check_damage(name, np.random.default_rng(seed))


@settings(max_examples=12)
@given(st.sampled_from(list(DAMAGE)), st.floats(0, 0.999))
def test_damaged_manifest(kind, where):
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "array.csv")
        ref_first, _, _ = writers.manifest(FEW.variants, manifest)
        coded = edited(swapped(FEW, ~ref_first), ref="A", alt="B")
        content = manifest.read_bytes()
        manifest.write_bytes(DAMAGE[kind](content, int(where * len(content))))
        if plate := read_or_refuse(writers.report(coded, Path(folder), strand="AB"), manifest):
            assert_no_wrong_call(plate)


@pytest.mark.parametrize("method", ["gz", "zip", "bz2", "xz", "zst", "vcf.gz", "bcf"])
def test_compressed_files_are_read_whole_or_not_at_all(method, tmp_path):
    if "cf" in method:
        (writers.bcf if method == "bcf" else write_vcf)(FEW, path := tmp_path / f"plate.{method}")
    else:
        path = compress(writers.vcf(FEW, tmp_path), method)
    content = path.read_bytes()
    for at in [*range(0, len(content), 47), len(content) - 28]:
        path.write_bytes(content[:at])
        assert read_or_refuse(path) is None
        if method != "zst":  # whose checksum is optional
            path.write_bytes(DAMAGE["not text"](content, at))
            plate = read_or_refuse(path)
            assert plate is None or letters(plate) == letters(FEW)


@pytest.mark.parametrize(
    "name", [name for name in WRITERS if re.search("^bed|pgen|eigenstrat|report|matrix", name)]
)
def test_formats_that_count_themselves_reveal_every_cut(name, tmp_path):
    source = WRITERS[name](FEW, tmp_path)
    file = source_files(source)[0]
    content = file.read_bytes()
    line_ends = [at + 1 for at in range(len(content) - 1) if content[at] == 10]
    for at in {*line_ends[::9], *line_ends[-25:][::24], len(content) // 2}:
        file.write_bytes(content[:at])
        assert read_or_refuse(source) is None


@pytest.mark.usefixtures("small_blocks")
def test_the_message_names_the_line(people, tmp_path):
    path = writers.report(people, tmp_path)
    lines = path.read_bytes().split(b"\n")
    lines[5000:5002] = b"", b"rs1\tS4\tA\t?\t0.8\t1\t1"
    path.write_bytes(b"\n".join(lines))
    with pytest.raises(InputError, match=r"line 5002: '\?' is not a call"):
        read_genotypes(path)


@pytest.mark.parametrize(
    "name",
    ["bed", "ped", "pgen", "vcf", "eigenstrat", "report", "shuffled report", "matrix", "downloads"],
)
@pytest.mark.parametrize(("limit", "value"), [("MAX_VARIANTS", 23), ("MAX_SAMPLES", 2)])
def test_too_many_variants_or_samples(name, limit, value, tmp_path, monkeypatch):
    source = WRITERS[name](FEW, tmp_path)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {value} "):
        read_genotypes(source)


def test_an_endless_line_and_a_decompression_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 2**18)
    monkeypatch.setattr(limits, "FREELY_DECOMPRESSED_BYTES", 2**20)
    path = writers.report(FEW, tmp_path)
    content = path.read_bytes()
    path.write_bytes(content + b"A" * 2**19)
    with pytest.raises(InputError, match="line 81: is longer than"):
        read_genotypes(path)
    path.write_bytes(content + b"\n" * 2**24)
    with pytest.raises(InputError, match="decompresses to more than"):
        read_genotypes(compress(path, "zst"))
