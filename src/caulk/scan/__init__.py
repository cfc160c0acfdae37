"""Leaks that the data itself shows: groups, time, giveaway columns, and files prepared beforehand.

`probes.scan` takes a `split.Split` and returns findings. It needs only numpy, draws from
generators of its own with fixed seeds, and never looks at a clock, so its result is always the
same. docs/scan.md has the rules and the thresholds.
"""
