"""Scoring painted segments one SNP at a time."""


def region_at(segments, side, contig, position):
    for row in segments:
        if (row.side, row.chromosome) == (side, contig) and row.start <= position <= row.end:
            return row.region
    return None


def wrongly_painted(painted, truth, variants):
    """One person's share of wrong alleles, with the sides matched at each SNP and then once."""
    painted, truth = list(painted.itertuples()), list(truth.itertuples())
    alleles = best = straight = crossed = 0
    for snp in variants.itertuples():
        a, b, x, y = (
            region_at(table, side, snp.contig, snp.position)
            for table in (painted, truth)
            for side in (1, 2)
        )
        if x and y:
            one_way, other_way = (a == x) + (b == y), (a == y) + (b == x)
            alleles, best = alleles + 2, best + max(one_way, other_way)
            straight, crossed = straight + one_way, crossed + other_way
    return 1 - best / alleles, 1 - max(straight, crossed) / alleles
