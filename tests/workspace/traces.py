"""Looking for a person in a workspace, and damaging its files."""

from pipeline import api
from pipeline.genotypes.store import open_store

PERSON = "Zoë-Quist"


def mentions(workspace, text="Quist"):
    """The files with some text, in any case, in their name, their bytes or their samples."""
    found = []
    for path in workspace.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        if path.name == "genotypes.zarr":
            content = open_store(path).samples.to_csv().encode()
        if text.lower().encode() in (path.name.encode() + content).lower():
            found.append(path)
    return found


def plate_folder(lab, batch):
    (digest,) = api.batch_results(lab.workspace, batch).provenance["plates"].values()
    return lab.workspace / "plates" / digest


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def damage_calls(folder):
    chunks = folder.glob("genotypes.zarr/call_genotype/**/[0-9]*")
    flip_a_bit(min(path for path in chunks if path.is_file()))
