# A full panel, with haplotypes, for a lab that has no references of its own:
#     pipeline panel build conf/panel-1000-genomes.yaml
# The genotypes (phase 3, phased, 2,504 people, GRCh37) and labels are the 1000 Genomes Project
# Consortium's. The download is tested against a local copy of this layout, not the live server.
name: 1000-genomes-phased
version: "20130502"
output: panels/1000-genomes

# Your array, on GRCh37: its .bim, or any genotypes from it. Each chromosome is downloaded, checked,
# cut down to these SNPs and deleted. If the build stops, run it again: it goes on from there.
snps: array.bim

sources:
  - genotypes: https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr{1..22}.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz
    checksums: https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/current.tree
    samples: https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/integrated_call_samples_v3.20130502.ALL.panel
    columns: {sample_id: sample, region: pop, continent: super_pop}
    exclude_regions: [ACB, ASW, CLM, MXL, PUR]   # recently admixed, so not sources of ancestry

regions: regions-1000-genomes.csv
lacks: >-
  the Middle East, North Africa, the Horn of Africa, central or southern Africa, eastern Europe,
  Central Asia, Siberia, island South-East Asia or Oceania, and no group of Jewish, Roma or
  Indigenous North American people
