"""The panel that ships in the package. README.md beside this file says where it comes from."""

from pathlib import Path

BUILT_IN_PANEL = Path(__file__).parent / "1000-genomes"
