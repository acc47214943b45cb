# A nightly round whose workers are Slurm jobs. The nodes must see these folders, and the Python
# environment that holds pipeline, at the same paths.
panel: panels/world
workspace: workspace
inbox: inbox

cluster:
  workers: 32
  timeout: 7200                   # seconds to wait in the queue for a first worker
  jobs:
    system: slurm
    queue: normal
    account: genotyping
    walltime: "08:00:00"
    workers_per_job: 8
    memory: 4GiB                  # for each worker
