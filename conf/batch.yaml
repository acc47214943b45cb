# One submission: `pipeline submit batch.yaml`. Relative paths start at this file's folder.
# Only `name`, `panel` and `plates` are needed; the other values shown are the defaults.

name: night-1                     # results go to <workspace>/batches/night-1
panel: panels/world               # made by `pipeline panel build`; without it, the built-in one
workspace: workspace

plates:
  - name: P001
    genotypes: P001.bed           # a file, a glob, or a folder of per-person files
    samples: plate.csv            # optional; an Illumina sample sheet will do
  - name: P002
    genotypes: P002_FinalReport.txt.gz
    manifest: array.csv           # optional; needed if the report has only AB alleles
  - name: P000                    # no genotypes: estimate this stored plate again

studies: studies.csv              # optional ancient-DNA studies

estimate:
  method: painted                 # or calibrated; or supervised, the white paper's joint fit
  bootstrap: 40
  seed: 0
  run_size: 96

qc:
  call_rate: 0.95                 # docs/quality-control.md has the other thresholds

authenticity:
  positive_call_rate: 0.05        # a study's well with no `positive` value is positive from here
  level: 0.95

cluster: {}                       # a local cluster; docs/clusters.md has the others
