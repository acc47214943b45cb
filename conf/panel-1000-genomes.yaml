# A real panel for a lab that has none: pipeline panel build conf/panel-1000-genomes.yaml
# The genotypes (Illumina Omni 2.5M, GRCh37) and labels are the 1000 Genomes Project Consortium's.
name: 1000-genomes
version: omni-20140818
output: panels/1000-genomes

sources:
  - genotypes: https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/supporting/hd_genotype_chip/ALL.chip.omni_broad_sanger_combined.20140818.snps.genotypes.vcf.gz
    samples: https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/integrated_call_samples_v3.20130502.ALL.panel
    columns: {sample_id: sample, region: pop, continent: super_pop}
    exclude_regions: [ACB, ASW, CLM, MXL, PUR]   # recently admixed, so not sources of ancestry

regions: regions-1000-genomes.csv

# Recommended. Thinning then chooses among SNPs that your plates have, and the build is quicker.
# snps: array-snps.txt                           # a name on each line, or genotypes of your array
