"""Lightning Fabric, whose methods stand in for PyTorch's own in a loop of the user's."""

from __future__ import annotations

from caulk.flow import copies
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a
from caulk.flow.operation import Op, before
from caulk.libraries import builtins
from caulk.libraries.shared import training
from caulk.libraries.shared.handlers import nothing, register
from caulk.libraries.torch.training import backward, before_backward
from caulk.lineage.values import Lineage

_FABRIC = ("lightning.Fabric", "lightning_fabric.Fabric")


def _save(op: Op) -> None:
    copies.save(op, op.argument("path"), op.argument("state"))


def _load(op: Op) -> None:
    """It fills the objects in `state`, and returns the rest of the checkpoint."""
    path, state = op.argument("path"), op.argument(1)
    for member in state.values() if is_a(state, dict) else [state]:
        if is_instance(member, "torch.Module"):
            training.load(op, path, member)
    saved, learned = copies.saved_for(op, path)
    if saved is not None and op.name == "load":
        for target in (state, op.result):
            copies.restore(saved.snapshot, target, learned)


def _moved(op: Op) -> Lineage | None:
    """The same values on another device, or from every process."""
    return copies.duplicate(op, op.argument(0), op.result)


before(*(f"{each}.backward" for each in _FABRIC))(before_backward)
register(backward, _FABRIC, "backward")
register(_save, _FABRIC, "save")
register(_load, _FABRIC, "load load_raw")
register(_moved, _FABRIC, "to_device all_reduce broadcast")
register(builtins.show, _FABRIC, "print log log_dict")
register(nothing, _FABRIC, "setup setup_module setup_optimizers clip_gradients")
