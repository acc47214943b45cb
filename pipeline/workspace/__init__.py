"""The folder that holds a lab's plates, results and ledger, and the commands that tend it."""
