"""The last stages of a build: phase the references, learn painting's weights, write the panel."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.arrays import Floats
from pipeline.execution.stages import Stages
from pipeline.files import atomic
from pipeline.genotypes.packed import HAS_ALT, HAS_REF
from pipeline.painting.haplotypes import Haplotypes
from pipeline.painting.model import PaintingPanel
from pipeline.painting.phasing import Chromosome, GivenPhase, phase_references, split_chromosomes
from pipeline.painting.weights import learn_weights
from pipeline.panel.bits import BitFiles, save_bits
from pipeline.panel.panel import PanelSummary, continent_numbers
from pipeline.panel.placement import Placement
from pipeline.panel.refinement import Candidates, count_groups
from pipeline.panel.settings import PanelSettings
from pipeline.panel.thinning import Thinning
from pipeline.panel.write import Contents, References, write_panel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _HaplotypeFiles:
    """Haplotypes in scratch files, one a chromosome, with the words that each covers."""

    parts: Sequence[tuple[slice, Path]]
    shape: tuple[int, int]

    def load(self) -> Haplotypes:
        haplotypes = np.zeros(self.shape, np.uint64)
        for words, path in self.parts:
            haplotypes[words] |= np.load(path)
        return haplotypes


def finish_panel(
    stages: Stages,
    settings: PanelSettings,
    kept: Candidates,
    thinned: Candidates,
    thinning: Thinning,
    placement: Placement,
    draft: Path,
) -> PanelSummary:
    """Make the panel of the `kept` candidates in the folder `draft`.

    `thinned` holds the same samples at `thinning.usual`.
    """
    counts = count_groups(stages, kept.bits, kept.sample_source)
    haplotypes = weights = None
    if (cm := placement.centimorgans) is None:
        log.warning("The SNPs' positions are placeholders, so this panel cannot paint chromosomes")
    else:
        haplotypes = _phase(stages, kept, cm)
        chromosomes, continents = (
            kept.variants["contig"].factorize()[0],
            continent_numbers(kept.regions),
        )
        panel = PaintingPanel(
            counts, kept.source_region, continents, chromosomes, cm, kept.sample_source
        )
        (weights,) = stages.map("learn-weights", _learn, [panel], haplotypes, kept.bits)
    thinned_bits = thinned.bits if thinned.bits.snps < kept.bits.snps else None
    contents = Contents(
        kept.variants,
        kept.samples,
        kept.regions,
        counts,
        kept.source_region,
        placement,
        thinning,
        weights,
        References(kept.bits, thinned_bits, None, kept.sample_source),
    )
    (summary,) = stages.map("write-panel", _write, [contents], haplotypes, draft, settings)
    return summary


def _phase(stages: Stages, kept: Candidates, cm: Floats) -> _HaplotypeFiles:
    """Phase the references whose sources give no phase, and fill in everyone's missing calls."""
    bits, chromosomes = kept.bits, split_chromosomes(kept.variants["contig"].factorize()[0], cm)
    jobs = [
        (chromosome, bits.paths[0].with_name(f"haplotypes-{number}.npy"))
        for number, chromosome in enumerate(chromosomes)
    ]
    stages.map("phase", _phase_chromosome, jobs, bits, kept.phase)
    parts = [(chromosome.words, path) for chromosome, path in jobs]
    return _HaplotypeFiles(parts, (bits.shape[2], 2 * bits.shape[0]))


def _phase_chromosome(job: tuple[Chromosome, Path], bits: BitFiles, phase: BitFiles | None) -> None:
    chromosome, path = job
    given = None
    if phase:
        first = phase[:, :, chromosome.words]
        given = GivenPhase(first[:, HAS_ALT] | first[:, HAS_REF], first[:, HAS_ALT])
    save_bits(phase_references(bits[:, :, chromosome.words], chromosome, given), path)


def _learn(panel: PaintingPanel, haplotypes: _HaplotypeFiles, bits: BitFiles) -> dict[str, Any]:
    return learn_weights(replace(panel, haplotypes=haplotypes.load()), bits.load()).to_dict()


def _write(
    contents: Contents, haplotypes: _HaplotypeFiles | None, draft: Path, settings: PanelSettings
) -> PanelSummary:
    if haplotypes and contents.references:
        references = replace(contents.references, haplotypes=haplotypes.load())
        contents = replace(contents, references=references)
    with atomic(draft) as folder:
        return write_panel(folder, settings.name, settings.version, contents, settings.lacks)
