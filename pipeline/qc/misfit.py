"""Whether the panel lacks someone, judged from one allele a SNP, which shows no homozygosity.

Three signs remain that the fitted mixture is not a real one.

- Drift beyond the regions. The alleles fit better still if some regions have negative shares.
- The wrong kind of average. A mixture's frequency is the mean of its regions'. A population that
  branched off between them has about their mean on the arcsine scale, on which drift is even. So it
  lacks the alleles that arose or grew common in one region alone.
- Too few tracts. A minority always comes in tracts, unless it is another person's DNA. The child of
  two unmixed parents has none, and only its heterozygosity tells it from two people's reads.

Each is a weighted regression of the alleles' residuals, which allows for errors and damage.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.special import chdtrc

from pipeline.ancestry.assays import Assays
from pipeline.ancestry.posterior import dispersion
from pipeline.ancestry.reference import Reference
from pipeline.arrays import Calls, Flags, Floats
from pipeline.codes import PanelFit
from pipeline.qc.panel_fit import parental_gaps
from pipeline.qc.tracts import Windows

# The constants were chosen on the even-numbered people of 1000 Genomes, and
# benchmarks/outside_panel.py reports on the others. Variances are over p(1 - p).
#
# A SNP's weight is one over its variance plus this, so that no rare allele decides alone.
_VARIANCE_OFFSET = 0.01
# Drift beyond the regions counts from this variance. It convicts if chance would give as much this
# rarely, and leaves a doubt at the second chance.
_LEAST_DRIFT, _CONVICTING, _SUSPICIOUS = 0.001, 1e-5, 0.01
# An unmixed fit needs more to convict: where a region is itself admixed, as Lima's people are, its
# least admixed members lie up to 0.003 beyond it.
_UNMIXED_DRIFT = 0.005
# A fit is a mixture of distant regions from this variance, which 5% of another continent gives.
_LEAST_MIXTURE = 0.015
# A mixture is false if this much of it is the wrong average, by three standard errors, and no more
# than the second share of it is in tracts. It is real if surely under the third share is false.
_LEAST_BETWEEN, _MOST_IN_TRACTS, _MOST_FALSE = 0.5, 0.75, 0.7
# It is false too if tracts fall short of this share of what is due, by this many standard errors.
# That share allows for a mixture twice as old as most.
_TRACTS_KEPT, _TRACT_ERRORS = 0.7, 3.5
# Under this share in tracts, a mixture is nearer to two people's reads than to one person's.
_NO_TRACTS = 0.35
# An unmixed fit shows nothing on fewer calls than this.
_FEWEST_CALLS = 5000
# Two regions of one continent differ by under this variance, and those of two by more.
_LEAST_BREADTH = 0.05
_WINDOWS_PER_BLOCK, _SAMPLED_SNPS = 5, 5000

FOREIGN_ERRORS = 0.008
"""People very far from every region seem to have an `error_rate` above this."""


@dataclass(frozen=True)
class _Signs:
    """One person's. Each pair is an estimate and its standard error.

    Attributes:
        calls: Their number.
        mixed: Whether the fit is a mixture of distant regions.
        drift, chance: The variance that negative shares would explain, and its p-value.
        between: How far the alleles lie from the plain mean towards the arcsine one.
        in_tracts: See `Windows.share_in_tracts`.
        due_in_tracts: The least that it can be, which is when the parents differ most.
        one_person: Whether their heterozygosity rules out much of another person's reads.
    """

    calls: int
    mixed: bool
    drift: float
    chance: float
    between: tuple[float, float]
    in_tracts: tuple[float, float]
    due_in_tracts: float
    one_person: bool = False

    @property
    def may_be_halves(self) -> bool:
        """Whether unmixed parents would explain a lack of tracts, and contamination would not."""
        return self.one_person and self.due_in_tracts < 1 - _MOST_FALSE

    @property
    def suspicious(self) -> bool:
        return self.drift >= _LEAST_DRIFT and self.chance < _SUSPICIOUS

    @property
    def unproven(self) -> float:
        in_tracts, error = self.in_tracts
        return 1 - float(np.clip(in_tracts - error, 0, 1))

    @property
    def likelier_false(self) -> bool:
        """Whether the signs, however weak, lie nearer to a false mixture than to a real one."""
        between, in_tracts = self.between[0], self.in_tracts[0]
        wrong_average = between >= _LEAST_BETWEEN and in_tracts <= _MOST_IN_TRACTS
        no_tracts = not self.may_be_halves and in_tracts < max(self.due_in_tracts / 2, _NO_TRACTS)
        return self.mixed and (wrong_average or no_tracts)


def misfit_metrics(
    calls: Calls,
    reference: Reference,
    windows: Windows,
    proportions: Floats,
    assays: Assays,
    alone: Flags | None = None,
) -> pd.DataFrame:
    """A row per sample. Only the pseudo-haploid are examined, with or without likelihoods.

    Args:
        calls: Aligned to the panel, shaped (variants, samples).
        reference, windows: The panel, and where its SNPs lie.
        proportions, assays: Each person's fitted ancestry and error rates.
        alone: Whose heterozygosity shows that the reads are one person's; by default nobody's.

    Columns:
        one_allele_fit: The `PanelFit` by these signs alone.
        narrow_panel: `is_narrow`, for everyone.
        may_be_foreign: Whether they are an unproven mixture, or show some drift beyond the regions.
        doubtful_mixture: Whether their fit is a mixture that is likelier false than real.
        unproven_mixture: The share of their fitted mixture that tracts do not vouch for.
    """
    verdicts = [str(PanelFit.NOT_CHECKED)] * len(assays)
    narrow, foreign = is_narrow(reference), np.zeros(len(assays), np.bool_)
    doubtful, unproven = np.zeros_like(foreign), np.ones(len(assays))
    if len(people := np.flatnonzero(assays.haploid)):
        known = reference.alleles > 0
        frequencies = np.ascontiguousarray(reference.frequencies.T[known])
        for person in people[calls[:, people].max(axis=0) >= 0]:
            shares, own = proportions[person, known], assays[person : person + 1]
            signs = _signs(calls[:, person], frequencies, shares.astype(np.float32), own, windows)
            signs = replace(signs, one_person=alone is not None and bool(alone[person]))
            verdicts[person] = str(_verdict(signs, narrow))
            hinted = signs.mixed or signs.suspicious
            foreign[person] = hinted and verdicts[person] != PanelFit.INSIDE
            doubtful[person], unproven[person] = signs.likelier_false, signs.unproven
    table = pd.DataFrame({"one_allele_fit": verdicts, "narrow_panel": narrow})
    return table.assign(
        may_be_foreign=foreign, doubtful_mixture=doubtful, unproven_mixture=unproven
    )


def is_narrow(reference: Reference) -> bool:
    """Whether all the regions are close. A stranger to them all is then fitted like a member."""
    step = len(reference.frequencies) // _SAMPLED_SNPS + 1
    some = reference.frequencies[::step, reference.alleles > 0]
    widest = pdist(some.T, "sqeuclidean").max(initial=0)
    return bool(widest < _LEAST_BREADTH * (some * (1 - some)).mean(axis=1).sum())


def _verdict(signs: _Signs, narrow: bool) -> PanelFit:
    (between, error), (in_tracts, tract_error) = signs.between, signs.in_tracts
    false = between >= max(_LEAST_BETWEEN, 3 * error) and in_tracts <= _MOST_IN_TRACTS
    false |= in_tracts + _TRACT_ERRORS * tract_error < _TRACTS_KEPT * signs.due_in_tracts
    least_drift = _LEAST_DRIFT if signs.mixed else _UNMIXED_DRIFT
    if (signs.mixed and false) or (signs.drift >= least_drift and signs.chance < _CONVICTING):
        return PanelFit.OUTSIDE
    if signs.mixed:
        weights = np.array([error, tract_error]) ** -2.0
        jointly = np.average([between, 1 - in_tracts], weights=weights) + 2 * weights.sum() ** -0.5
        halves = signs.may_be_halves and between + 2 * error < _MOST_FALSE
        real = (halves or jointly < _MOST_FALSE) and not signs.likelier_false
    else:
        real = signs.calls >= _FEWEST_CALLS and not narrow
    return PanelFit.INSIDE if real and not signs.suspicious else PanelFit.NOT_CHECKED


def _signs(
    calls: Calls, frequencies: Floats, shares: Floats, assay: Assays, windows: Windows
) -> _Signs:
    """Of one person, given the `frequencies` as (regions, SNPs)."""
    seen, present, regions = calls >= 0, np.flatnonzero(shares), len(shares)
    fitted = shares[present] @ frequencies[present]
    up, down = (chance[0] for chance in assay.misreading(slice(None)))
    expected = up + (1 - up - down) * fitted
    root = seen / np.sqrt(expected * (1 - expected) + _VARIANCE_OFFSET)

    # The directions: towards each region, more errors, more damage, and the arcsine mean.
    arcsine = np.sin(shares[present] @ np.arcsin(np.sqrt(frequencies[present]))) ** 2
    change = np.zeros_like(calls) if assay.transitions is None else assay.transitions
    damage = (change > 0) * (1 - fitted) - (change < 0) * fitted
    directions = np.vstack([frequencies, 1 - fitted, fitted + damage, arcsine])
    directions -= fitted
    variances = np.einsum("ks,ks,s->k", directions, directions, seen)[:regions]
    gap = parental_gaps(frequencies[present], shares[None, present])[0] @ frequencies[present]
    mixture, unit = float(shares @ variances), (fitted * (1 - fitted)) @ seen
    directions *= root
    information = (directions @ directions.T).astype(np.float64)
    directions *= root * (calls / np.float32(2) - expected)
    scores = windows.sums(directions).astype(np.float64)

    blocks = np.add.reduceat(scores[:, :regions], np.arange(0, len(scores), _WINDOWS_PER_BLOCK))
    inflation = max(dispersion(blocks, information[:regions, :regions]), 1)
    # What the fit could already adjust is taken out of every other direction.
    free = [*present, regions, regions + 1]
    absorbed = np.linalg.solve(
        information[np.ix_(free, free)] + np.eye(len(free)), information[free]
    )
    gradient = scores.sum(axis=0) - scores.sum(axis=0)[free] @ absorbed
    left = information - information[:, free] @ absorbed
    absent = np.flatnonzero(shares == 0)
    gain = gradient[absent] @ np.linalg.solve(
        left[np.ix_(absent, absent)] + np.eye(len(absent)), gradient[absent]
    )
    precision, called = max(left[-1, -1], 1e-6), windows.sums(seen)
    return _Signs(
        calls=int(called.sum()),
        mixed=mixture >= _LEAST_MIXTURE * float(unit),
        drift=float((gain - inflation * len(absent)) / called.sum()),
        chance=chdtrc(max(len(absent), 1), gain / inflation),
        between=(gradient[-1] / precision, np.sqrt(inflation / precision)),
        in_tracts=windows.share_in_tracts(
            scores[:, present], information[np.ix_(present, present)], shares[present], called
        ),
        due_in_tracts=1 - gap**2 @ seen / max(mixture, 1e-9),
    )
