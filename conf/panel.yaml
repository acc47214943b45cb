# pipeline panel build conf/panel.yaml
# Relative paths start at this file's folder. docs/panels.md describes every key.
name: world
version: "2027.1"
output: panels/world-2027.1     # a panel is never changed, so each version needs its own folder

sources:                        # merged on the SNPs that they share
  - genotypes: references.bed   # a path, a glob or a URL, in any format that a plate may have
    samples: panel-samples.csv
    # manifest: array.csv       # for Final Reports
    # columns: {sample_id: sample, region: pop}   # the table's own names for our columns
    # exclude_regions: [ASW, MXL]

regions: panel-regions.csv      # optional
pedigrees: panel-pedigrees.csv  # optional
# snps: array-snps.txt          # only these SNPs: a name on each line, or genotypes of the array
# exclude_snps: poor_snps.txt   # not these: such a list, as `pipeline evaluate replicates` writes
# build: GRCh38                 # by default it is told from the first source's positions
# genetic_map: maps/chr*.map    # by default the shipped HapMap map of that build

refine: true                    # false keeps every admitted sample and every usable SNP
keep: []                        # sample IDs that no step may remove, except for lack of consent
drop: []                        # sample IDs to leave out

qc:                             # the defaults
  min_shared_snps: 1000
  ancestor_distance_km: 1000
  sample_call_rate: 0.95
  snp_call_rate: 0.95
  minor_allele_frequency: 0.02
  hardy_weinberg_p: 1e-5
  ld_window: 50
  ld_r2: 0.2
  ld_continent_r2: 0.5
  ibd1: 0.18
  ibd2: 0.15
  ibd_deviations: 5
  pca_components: 10
  pca_deviations: 6
  own_share: 0.5
  share_deviations: 3
  distinct_fst: 0.005

cluster: {}                     # as in batch.yaml; by default a local one
