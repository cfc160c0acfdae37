"""PyTorch: distributions, whose parameters a network has predicted for each row."""

from __future__ import annotations

from caulk.flow import algebra, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data
from caulk.flow.operation import Op, handler
from caulk.lineage.values import ERROR, PREDICTION, Lineage


@handler("torch.distributions.*")
def _made(op: Op) -> Lineage | None:
    if not is_instance(op.result, "torch.Distribution"):
        return _used(op)
    pairs = op.gathered()
    return algebra.combine(op.name, pairs, pairs[0][0], op.site) if pairs else None


@handler("torch.Distribution.*")
def _used(op: Op) -> Lineage | None:
    """Draws and figures are of the rows of the parameters, and a likelihood is their error."""
    own = op.lineage(op.subject)
    if own is None or own.rows is None or own.ancestry.role != PREDICTION or not is_data(op.result):
        return unknown.call(op)
    pairs = [(op.result, each.bare()) for _, each in op.gathered()]
    lineage = algebra.combine(
        "sub" if op.name == "log_prob" else op.name, pairs, op.result, op.site
    )
    if lineage is not None and op.name == "log_prob":
        return lineage.bare(ancestry=lineage.ancestry._replace(role=ERROR))
    return lineage
