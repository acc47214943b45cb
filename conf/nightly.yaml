# One unattended round: `pipeline nightly nightly.yaml`. It takes every key of batch.yaml but
# `name` and `plates`. Relative paths start at this file's folder.

panel: panels/world
workspace: workspace
inbox: inbox                      # plates, each with an optional sample sheet of the same name
settle_seconds: 10                # a plate is whole once its files have been still for this long
# require_sheet: true             # a plate waits for its sheet; by default, if most come with one

# Optional. It is run without a shell, and reads the round's summary from standard input.
notify: [mail, -s, "{subject}", lab@example.org]
notify_input: text                # or json, the default
