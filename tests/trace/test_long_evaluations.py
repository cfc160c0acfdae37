"""Evaluations whose loops are too long to trace to their end."""

from tests.trace import scenes, test_paper_protocols

OPENING = (
    test_paper_protocols.OPENING
    + """
from caulk.flow import pacing
pacing.BUSY_PASSES = 120
"""
)
START = test_paper_protocols.START
PAIRS = {
    name: pair
    for name, pair in test_paper_protocols.PAIRS.items()
    if any(word in name for word in ("nested loops", "concordance", "anomalies", "gallery", "map"))
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS), START)
test_the_rest_of_the_loop_changes_no_verdict = scenes.pair_test(PAIRS)
