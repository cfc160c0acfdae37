"""Calls of `compute` to a verdict on the zoo, and caulk's own work per call at a million rows.

    python benchmarks/lookahead.py [--data FOLDER] [--rows N] [--only calls|overhead]

With leakprobe installed, it is run on the zoo too.
"""

import argparse
import importlib.util
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from caulk import lookahead

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.lookahead import shapes, zoo, zoo_tables  # noqa: E402


def count_calls(title, cases, tables):
    reports = [case.check(tables) for case in cases]
    right = sum(
        {f.feature for f in report.errors} == set(case.leaks)
        and bool(case.leaks or not report.findings)
        for case, report in zip(cases, reports, strict=True)
    )
    calls = [report.calls for report in reports]
    print(
        f"{title}: {right} of {len(cases)} right; calls to a verdict: "
        f"median {statistics.median(calls):g}, {min(calls)} to {max(calls)}"
    )


def run_leakprobe(tables):
    import leakprobe

    outcomes = {True: [], False: []}
    for case in zoo.ZOO:
        sources = {name: tables[table].copy() for name, (table, _) in case.clocks.items()}
        clocks = {name: clock for name, (_, clock) in case.clocks.items()}
        try:
            report = leakprobe.check(
                case.compute,
                sources,
                clocks,
                case.options["declared"],
                cutoff=case.options.get("cutoff"),
            )
            outcome = "pass" if report.clean else "fail"
        except Exception:
            outcome = "raise"
        outcomes[bool(case.leaks)].append(outcome)
    for leaky, seen in outcomes.items():
        counts = ", ".join(f"{seen.count(o)} {o}" for o in ("fail", "pass", "raise"))
        print(f"leakprobe on {len(seen)} {'leaky' if leaky else 'correct'} pipelines: {counts}")


def make_events(rows):
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(0, 365 * 86_400, rows))
    events = pd.DataFrame(
        {
            "ts": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"),
            "event_id": np.arange(rows),
            "user": pd.Series(random.integers(0, rows // 20, rows)).map("u{}".format),
            "channel": random.choice(["web", "app", "shop"], rows),
            "qty": random.integers(1, 30, rows),
        }
    )
    return events.assign(amount=random.gamma(2, 30, rows), rate=random.random(rows))


def time_overhead(title, compute, events, **options):
    clocks = (time.perf_counter, time.process_time)
    inside = np.zeros(2)

    def timed(sources):
        start = np.array([clock() for clock in clocks])
        result = compute(sources["events"])
        inside[:] += [clock() for clock in clocks] - start
        return result

    start = np.array([clock() for clock in clocks])
    report = lookahead.check(timed, {"events": events}, {"events": "ts"}, progress=True, **options)
    wall, cpu = ([clock() for clock in clocks] - start - inside) / report.calls
    assert report.ok, report
    print(
        f"{title}: {report.calls} calls; own work a call {cpu:.2f} s CPU, {wall:.2f} s wall; "
        f"{cpu * report.calls / inside[1]:.1f} times compute's {inside[1] / report.calls:.2f} s"
    )


def overhead(rows):
    events, cutoff = make_events(rows), pd.Timestamp("2024-09-01")
    by_event = {"row_time": "ts", "keys": ["event_id"]}

    def as_of(e):
        return e[e.ts <= cutoff].groupby("user")[["qty", "amount", "rate"]].mean()

    def running(e):
        return e[["ts", "event_id"]].join(e.groupby("user")[["qty", "amount", "rate"]].cumsum())

    def shuffled(e):
        sums = pl.col("qty", "amount", "rate").cum_sum().over("user")
        return e.select("ts", "event_id", "user", sums).sample(fraction=1, shuffle=True)

    print(f"{rows:,} source rows of {events.shape[1]} columns")
    time_overhead("pandas, one cutoff", as_of, events, cutoff=cutoff)
    time_overhead("pandas, a row per event", running, events, **by_event)
    time_overhead(
        "polars, a row per event, unordered", shuffled, pl.from_pandas(events), **by_event
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["calls", "overhead"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.only != "overhead":
        is_real = arguments.data.is_dir()
        tables = zoo_tables.real(arguments.data) if is_real else zoo_tables.generated()
        count_calls(f"zoo, {'real' if is_real else 'generated'} data", zoo.ZOO, tables)
        count_calls("other shapes", shapes.SHAPES, shapes.make_tables())
        if importlib.util.find_spec("leakprobe"):
            run_leakprobe(tables)
    if arguments.only != "calls":
        overhead(arguments.rows)


if __name__ == "__main__":
    main()
