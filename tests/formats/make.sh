#!/usr/bin/env bash
# Writes a small simulated lab, as this release stores it, to tests/formats/NAME.tar.xz.
# Run it once for each new format version: uv run bash tests/formats/make.sh v3
set -euo pipefail
archive="$(cd "$(dirname "$0")" && pwd)/$1.tar.xz"
[[ ! -e $archive ]] || { echo "$archive exists, and a fixture is never made again" >&2; exit 2; }

# The workspace records paths and the user's name, so both are neutral. The folder is removed
# afterwards, so that no test can lean on it.
lab="/tmp/lab-$1"
mkdir "$lab"
trap 'rm -r "$lab"' EXIT
cd "$lab"
export USER=operator LOGNAME=operator PIPELINE_WORKSPACE=workspace

pipeline simulate . --snps 4000 --regions 3 --references 60 --plates 2 --plate-size 16 --ancient 4
sed -i 's/^C00004 C00004 0 0/C00004 C00004 C00002 C00003/' plates/P001.fam
pipeline panel build panel.yaml
pipeline submit batch.yaml
pipeline review clear --sample C00010 --reason "Confirmed with the customer"
pipeline resume simulated
pipeline forget C00030
pipeline review recollect --sample C00014 --reason "Swapped"

tar --create --sort=name --owner=0 --group=0 --numeric-owner workspace panels plates/P001.* |
    xz -9e >"$archive"
