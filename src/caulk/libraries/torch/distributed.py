"""PyTorch: the collective calls of `torch.distributed`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from caulk.flow import algebra, assembly, containers, copies, files, unknown
from caulk.flow.given import inherited
from caulk.flow.kinds import is_a, is_data, is_scalar, shape_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.operators import changed_in_place
from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.flow.table import is_empty, lookup, put, slot_for
from caulk.libraries.torch import ranks, replicas, training
from caulk.libraries.torch.weights import catch_up, parts_of, tensors_in
from caulk.lineage.decisions import decided
from caulk.lineage.influences import Learned, merged
from caulk.lineage.scores import peek
from caulk.lineage.values import Lineage, Score, Snapshot, blend, learning
from caulk.record.rows import RowSet
from caulk.record.schema import Reason

_KEPT_POSTS = 1000
_posts: collections.deque[tuple[ranks.Ranks, str]] = collections.deque()

Receive = Callable[[Op, Any, Sequence[Snapshot]], None]
"""Gives lineage to what a call has filled, from the share of each rank that sent one."""


def _replace(target: Any, lineage: Lineage | None) -> None:
    changed_in_place(target, lookup(target), lineage or Lineage())


def _summed(op: Op, target: Any, shares: Sequence[Snapshot]) -> None:
    found = [share.lineage for share in shares if share.lineage and not is_empty(share.lineage)]
    if not found:
        return
    rows = [each.rows for each in found if each.rows is not None and each.many_rows]
    if not all(each.same(rows[0]) for each in rows):
        what = f"{op.name}() of other rows in each rank"
        _lose(target, merged(inherited(found), unknown_step(op.site, what)))
        return
    total: Lineage | None = found[0]
    for each in found[1:]:
        total = algebra.combine("add", [(target, total), (target, each)], target, op.site)
    _replace(target, total)


def _joined(op: Op, target: Any, shares: Sequence[Snapshot]) -> None:
    found = [share.lineage for share in shares if share.lineage and not is_empty(share.lineage)]
    rows = [each.rows for each in found if each.rows is not None and not each.axis]
    if len(rows) == len(shares) and shape_of(target)[:1] == (sum(map(len, rows)),):
        _replace(target, assembly.end_to_end(found, op.site))
    elif any(each.rows is not None for each in found):
        _lose(target, merged(inherited(found), unknown_step(op.site, f"{op.name}()")))
    elif found:
        _replace(target, Lineage(blend(each.ancestry for each in found)))


def _listed(op: Op, target: Any, shares: Sequence[Snapshot]) -> None:
    slots = []
    for member, share in zip(target, shares, strict=False):
        lineage = copies.restore(share, member)
        if not is_scalar(member) and (lineage is not None or lookup(member)):
            put(member, lineage or Lineage())
        slots.append(slot_for(member, lineage))
    containers.set_slots(target, slots)


def _copied(op: Op, target: Any, shares: Sequence[Snapshot]) -> None:
    if is_data(target):
        _replace(target, shares[0].lineage)
    elif lineage := copies.restore(shares[0], target):
        put(target, lineage)


def _lose(target: Any, learned: Learned) -> None:
    if is_data(target):
        _replace(target, decided(lookup(target), learned))
    elif is_a(target, list):
        held = containers.items_of(target, lookup(target))
        for value, _ in held:
            for tensor in tensors_in(value):
                _lose(tensor, learned)
        containers.set_slots(target, [(id(v), decided(each, learned)) for v, each in held])
    else:
        for weights in parts_of(target).weights:
            weights.taint(learned)


class _Collective(NamedTuple):
    sent: int
    """The position of the argument that goes to the others."""
    filled: int
    receive: Receive
    root: str = ""
    """The argument that names the one rank which sends, or which receives."""


_COLLECTIVES = {
    "all_reduce": _Collective(0, 0, _summed),
    "reduce": _Collective(0, 0, _summed, "dst"),
    "all_gather": _Collective(1, 0, _listed),
    "all_gather_object": _Collective(1, 0, _listed),
    "all_gather_into_tensor": _Collective(1, 0, _joined),
    "all_gather_single": _Collective(1, 0, _joined),
    "gather": _Collective(0, 1, _listed, "dst"),
    "gather_object": _Collective(0, 1, _listed, "dst"),
    "broadcast": _Collective(0, 0, _copied, "src"),
    "broadcast_object_list": _Collective(0, 0, _copied, "src"),
    "DistributedDataParallel": _Collective(0, 0, _copied, "src"),
}
_CALLS = [f"torch.distributed.{name}" for name in _COLLECTIVES if name.islower()]
_CALLS += ["torch.nn.parallel.DistributedDataParallel"]


def _root(op: Op, group: ranks.Ranks, name: str) -> int:
    within, overall = op.argument(f"group_{name}"), op.argument(name)
    return int(within or 0) if overall is None else group.members.index(overall)


def _lineages_in(snapshot: Snapshot) -> Iterator[Lineage]:
    yield (snapshot.lineage or Lineage()).plus(snapshot.weights or {})
    for child in snapshot.children.values():
        yield from _lineages_in(child)


def _scores_in(snapshot: Snapshot) -> Iterator[Score]:
    return (score for each in _lineages_in(snapshot) for score in each.ancestry.scores)


def _open_losses(share: Snapshot) -> dict[int, Any]:
    """A loss may be shared before its `backward`, and so cannot be judged as it is sent."""
    found = {}
    for score in _scores_in(share):
        trained = tuple(part for part in score.pending if part.trained_on)
        waiting = [p for p in score.pending if p.predictor and p.predictor.passes]
        if len(waiting) == len(score.pending) > len(trained):
            parts = [part for part in waiting if not part.trained_on]
            found[score.time] = peek(score.but(pending=trained)), parts
    return found


def _reopen(theirs: Snapshot, losses: dict[int, Any], ours: Snapshot) -> None:
    """Another rank's loss is trained on if ours, of the same line, is."""
    lines = {score.place: score.pending for score in _scores_in(ours)}
    for score in _scores_in(theirs):
        own = [p.predictor for p in lines.get(score.place, ()) if not p.trained_on]
        if score.time in losses and own and own[-1]:
            score.settled, parts = losses[score.time]
            score.pending = tuple(
                part._replace(predictor=part.predictor._replace(passes=own[-1].passes))
                for part in parts
            )


@before(*_CALLS)
def _contribute(op: Op) -> None:
    kind = _COLLECTIVES[op.name]
    group = ranks.of_group(op.argument("group", op.argument("process_group")))
    if group is None:
        # A rank that is alone still fills its lists.
        op.before = kind.sent != kind.filled and (None, "", _share(op, kind))
        return
    RUN.touch()
    files.publish(only_saved=True)
    share, name = _share(op, kind), f"{op.name}-{group.calls}"
    if op.name == "all_reduce" and is_empty(share.lineage):
        if op.argument(0).is_floating_point() and (handled := training.handled_by_hand()):
            for weights in handled:
                replicas.share_by_hand(weights, group)
            return
    op.before = group, name, share
    if kind.root != "src" or _root(op, group, "src") == group.own:
        group.post(name, (share, _open_losses(share)))
        _posts.append((group, name))
        if len(_posts) > _KEPT_POSTS:
            ranks.Ranks.withdraw(*_posts.popleft())


def _share(op: Op, kind: _Collective) -> Snapshot:
    value = op.argument(kind.sent)
    return copies.capture(value, decided(op.lineage(value), op.control))


def _receive(op: Op, target: Any) -> None:
    kind, (group, name, own) = _COLLECTIVES[op.name], op.before
    senders: Sequence[int] = range(len(group.members) if group else 1)
    if group and kind.root:
        root = _root(op, group, kind.root)
        if (root == group.own) == (kind.root == "src"):
            return
        senders = [root] if kind.root == "src" else senders
    shares = []
    for rank in senders:
        post: Any = group.read(rank, name) if group and rank != group.own else (own, {})
        if post is None:
            _lose(target, ranks.unheard(op.site, f"what {op.name}() received"))
            return
        _reopen(post[0], post[1], own)
        shares.append(post[0])
    kind.receive(op, target, shares)
    theirs = (each for share in shares if share is not own for each in _lineages_in(share))
    used = RowSet.union(influence.rows for each in theirs for influence in each.learned)
    if doubt := ranks.in_our_data(used, op.place):
        _lose(target, doubt)


class _Pending(NamedTuple):
    """What a call with `async_op` has left for its `wait`."""

    receive: Callable[[], None]


@handler(*_CALLS)
def _collective(op: Op) -> Lineage | None:
    op.read, target = None, op.argument(_COLLECTIVES[op.name].filled)
    if not op.before or target is None:
        return None
    if not op.argument("async_op"):
        _receive(op, target)
        return None
    what = f"{op.name}(), whose end was not seen"
    _lose(target, unknown_step(op.site, what, reason=Reason.OTHER_PROCESS))
    # The call must not keep its own result alive.
    call = Op(op.site, op.function, op.args, op.inputs, op.kwargs, op.name)
    call.before = op.before
    put(op.result, Lineage(detail=_Pending(functools.partial(_receive, call, target))))
    return None


@handler("torch.Work.wait")
def _waited(op: Op) -> None:
    if op.own and type(op.own.detail) is _Pending:
        op.own.detail.receive()
        put(op.receiver, Lineage())


@before("torch.distributed.*barrier", "torch.distributed.destroy_process_group")
def _barrier(op: Op) -> None:
    files.publish()
    catch_up()


@handler(*(f"torch.distributed.{n}" for n in ("*scatter*", "all_to_all*", "*recv*", "*coalesced")))
def _unfollowed(op: Op) -> Lineage | None:
    what = f"what {op.name}() received from another rank"
    learned = unknown_step(op.site, what, reason=Reason.OTHER_PROCESS)
    if is_data(op.result):
        return unknown.lost(op, what, Reason.OTHER_PROCESS)
    if is_data(target := op.argument(0)) or is_a(target, list):
        _lose(target, learned)
    return learning(learned) if op.result is not None else None
