"""What `caulk scan` and targetleak find in the public tables of scan_tables.csv.

    python benchmarks/scan_tables.py FOLDER [--part first|last|fresh] [--targetleak PROGRAM]

FOLDER holds each table as SOURCE/NAME.csv; docs/benchmarks/scan.md says where they come from.
"""

import argparse
import collections
import csv
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from caulk.judge.report import columns_of
from caulk.scan.files import scan_tables
from caulk.tables import read_table


def by_caulk(path, label, dropped):
    report = scan_tables(read_table(str(path)), None, label, dropped=dropped)
    return [(each.rule, columns_of(each)) for each in (*report.errors, *report.warnings)]


def by_targetleak(program, path, label, unused):
    """It is given a random split too. Repeated rows are another check's business in caulk."""
    table = pd.read_csv(path).drop(columns=unused)
    is_test = np.random.default_rng(0).permutation(len(table)) < len(table) // 4
    table = table.copy().assign(is_test=is_test)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(given := Path(folder, "table.csv"), index=False)
        command = [program, given, "--target", label, "--split", "is_test", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    return [
        (each["kind"], (each["column"],))
        for each in json.loads(done.stdout)["findings"]
        if each["severity"] in ("critical", "warning") and each["column"]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["first", "last", "fresh"])
    parser.add_argument("--targetleak", metavar="PROGRAM")
    options = parser.parse_args()
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        tables = [row for row in csv.DictReader(file) if options.part in (None, row["part"])]
    totals = collections.defaultdict(list)
    for row in tables:
        path, label, rule = options.folder / f"{row['table']}.csv", row["label"], row["rule"]
        dropped = row["dropped"].split("|") if row["dropped"] else []
        wanted = set(row["columns"].split("|"))
        found = {"caulk": by_caulk(path, label, dropped)}
        if options.targetleak:
            # It has no notion of a column that is no feature, and must see the one that leaks.
            unused = [name for name in dropped if name not in wanted]
            found["targetleak"] = by_targetleak(options.targetleak, path, label, unused)
        for tool, alarms in found.items():
            # targetleak has other names for its rules, so any warning on the column counts.
            named = {c for kind, cs in alarms if kind == rule or tool != "caulk" for c in cs}
            is_hit = bool(named & wanted if rule else alarms)
            totals[tool, row["part"], rule or "ordinary"].append(is_hit)
            if is_hit != bool(rule) or len(alarms) > 1:
                outcome = ("found" if is_hit else "missed") if rule else "warned"
                print(f"{tool}: {row['table']}: {outcome}: {alarms}", flush=True)
    for key, hits in sorted(totals.items()):
        print(f"| {' | '.join(key)} | {sum(hits)} of {len(hits)} |")


if __name__ == "__main__":
    main()
