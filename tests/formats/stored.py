"""The labs that make.sh has stored. Each also has the source files of its plate P001."""

import tarfile
from pathlib import Path

import pandas as pd

from tests.command import command
from tests.lab import Lab


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="tar")
    return Lab(folder, folder)


def printed(*words):
    return command(*words, "--json").json


def published(lab):
    """The stored estimates, read without the package: a row a person, a column a region."""
    rows = pd.read_csv(lab.workspace / "batches/simulated/ancestry.tsv", sep="\t")
    return rows.pivot_table("estimate", ["plate", "sample_id"], "region", sort=False)
