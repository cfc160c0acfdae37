"""From the ledger of a run to its verdicts and findings."""
