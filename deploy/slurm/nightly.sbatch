#!/bin/sh
# Runs the submitter and its scheduler as a job too, for sites that forbid them on login nodes.
# In the lab's folder: `sbatch nightly.sbatch`, or have cron or scrontab do that each night.
#SBATCH --job-name=pipeline-nightly
#SBATCH --dependency=singleton
#SBATCH --cpus-per-task=1
#SBATCH --mem=8G
#SBATCH --time=12:00:00
#SBATCH --output=nightly-%j.log
set -eu

# With exec, Slurm's SIGTERM reaches pipeline, which then cancels its workers' jobs.
exec pipeline nightly nightly.yaml
