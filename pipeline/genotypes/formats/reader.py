"""The interface that every format implements."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.genotypes.dataset import Genotypes
from pipeline.genotypes.formats.manifest import Manifest

type Piece = tuple[Path, ...]
"""One file or Zarr store, or the members of a set in the order of `names.SETS`."""


@dataclass(frozen=True)
class Options:
    """What the user says about a source. `read_genotypes` describes each."""

    manifest: Manifest | None = None
    sites: pd.DataFrame | None = None
    hashcheck: bool = True


type Reader = Callable[[Sequence[Piece], Options], Iterator[Genotypes]]
"""Given all of a source's pieces in one format, yields a dataset for each. It raises InputError
at a damaged piece or, after the last, if they do not make a whole delivery."""


@dataclass(frozen=True)
class Format:
    """A genotype format. `detect.FORMATS` lists them all.

    Attributes:
        name: What messages call it.
        read: Its reader.
        recognises: For a format of single files, whether these are the first lines of one.
        ending: For a format of sets, its key in `names.SETS`.
        takes_manifest: Its reader applies the manifest, since it knows the calls' strand.
    """

    name: str
    read: Reader
    recognises: Callable[[list[bytes]], bool] | None = None
    ending: str | None = None
    takes_manifest: bool = False


def one_by_one(read: Callable[[Piece, Options], Genotypes]) -> Reader:
    """The reader of a format whose pieces say nothing about one another."""
    return lambda pieces, options: (read(piece, options) for piece in pieces)
