"""Python's built-in functions, and the methods of its containers and strings."""

from __future__ import annotations

import operator
import re
import types
from typing import Any

from caulk.flow import (
    algebra,
    assembly,
    branches,
    choices,
    containers,
    figures,
    given,
    lists,
    lookups,
    operators,
    output,
    reach,
    records,
    reducing,
    sources,
)
from caulk.flow.kinds import SEQUENCES, is_a, is_data, is_scalar, kind_of, row_at, shape_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import TABLE, TRACKED, is_empty, lookup, put, slot_for
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import MISSING, merge_all
from caulk.lineage.values import ERROR, Ancestry, Lineage, learning

_MOST_FIELDS = 1000


def _names(text: str, prefix: str = "builtins.") -> list[str]:
    return [prefix + name for name in text.split()]


@handler(*_names("isinstance issubclass type hasattr id hash callable input object vars"))
@handler(*_names("__import__ property staticmethod classmethod memoryview bytes"))
def _nothing(op: Op) -> None:
    return None


@handler("builtins.print")
def show(op: Op) -> None:
    held = op.arguments()
    output.show([*held, *(op.returns or ())], op.site)
    given.write_text(op, held)


@handler(*_names("str repr ascii format :str.format :str.format_map :str.join"))
def text(op: Op) -> Lineage | None:
    held = [(op.receiver, op.own)] if op.receiver is not None else []
    held += [*op.arguments(), *(op.returns or ())]
    if type(op.receiver) is str and (names := set(re.findall(r"\.(\w+)", op.receiver))):
        # A field such as `{meter.value}` reads an attribute.
        for value, lineage in held:
            held += (
                []
                if is_scalar(value) or is_data(value)
                else output.fields_of(value, lineage, names)
            )
            if len(held) > _MOST_FIELDS:
                break
    return output.formatted(held, op.site)


@handler(*_names("float int bool complex round abs pow divmod"))
def _number(op: Op) -> Lineage | None:
    if op.args and (score := figures.of_text(op.args[0], op.inputs[0], op.site)):
        return score
    lineage = algebra.combine(op.name, list(op.arguments()), op.result, op.site)
    if lineage is not None and lineage.many_rows and not shape_of(op.result):
        return lineage.bare(axis=-1)
    return lineage


@handler("builtins.any", "builtins.all")
def _truth(op: Op) -> Lineage | None:
    """A test of statistics or of scores, as in `any(correlations > 0.9)`. Rows give no more."""
    lineage = op.data(op.args[0])
    return lineage.bare() if lineage is not None and lineage.rows is None else None


@handler("builtins.len")
def length(op: Op) -> Lineage | None:
    value, lineage = op.args[0], op.inputs[0]
    if lineage is TRACKED and type(value) is list and value:
        first = containers.item(value, lineage, 0, value[0])
        if first is not None and first.axis < 0 and (first.counted or first.ancestry.role == ERROR):
            errors = [
                each.counted or each for _, each in containers.items_of(value, lineage) if each
            ]
            whole = assembly.stacked(errors, op.site)
            return whole and reducing.hand_written(whole, op.site, op.result)
    if lineage is not None and lineage.axis < 0 and is_a(value, (str, list)):
        # A text's length is a feature of its row; the longest of them is only a shape.
        return lineage.bare(ancestry=Ancestry(lineage.learned, column=MISSING))
    if lineage is not None and lineage.counted is not None:
        return reducing.hand_written(lineage.counted, op.site, op.result)
    return choices.length_of(lineage)


@handler("builtins.range", "builtins.slice")
def _range(op: Op) -> Lineage | None:
    return learning(merge_all(decisions_in(each.learned) for each in op.inputs if each))


def chained(parts: list[tuple[Any, Lineage | None]]) -> list[tuple[Any, Lineage | None]]:
    """The lineage of each item of several sequences, one after another."""
    found: list[tuple[Any, Lineage | None]] = []
    for value, lineage in parts:
        stream = containers.stream_of(value, lineage or TRACKED)
        count = (*shape_of(value), 0)[0]
        found += [(None, stream(at, None) if stream else None) for at in range(count)]
    return found


@handler("builtins.sum", "math.fsum", "statistics.*")
def _summary(op: Op) -> Lineage | None:
    values = op.args[0] if op.args else None
    if type(op.result) is list and is_a(values, SEQUENCES):
        pairs = chained([*containers.items_of(values, op.inputs[0])])
        slots = [slot_for(value, each) for value, (_, each) in zip(op.result, pairs, strict=False)]
        containers.set_slots(op.result, slots if len(pairs) == len(op.result) else None)
        return None
    lineage = op.rows(values) if records.is_column(values) else op.data(values)
    if lineage is None or is_empty(lineage):
        return None
    if lineage.many_rows and lineage.axis:
        return lineage.bare(axis=lineage.axis - 1)
    if lineage.axis < 0 and lineage.ancestry.role == ERROR and not is_data(values):
        return reducing.hand_written(lineage, op.site, op.result)
    return reducing.reduced(lineage, op.site, op.name, op.result)


def keys_of(op: Op, items: Any) -> Lineage | None:
    """The lineage of what `items` are ranked by."""
    key = op.kwargs.get("key")
    if op.returns:
        found = [containers.gather(value, each, op.site) for value, each in op.returns]
        return assembly.stacked(found, op.site)
    table = getattr(key, "__self__", None) if type(key).__module__ == "builtins" else None
    if table is not None and not is_a(table, types.ModuleType):
        return containers.gather(table, op.lineage(table), op.site)
    if not is_a(items, dict):
        return _ranked_by(op, items, key) or op.data(items)
    # `{score: setting}`
    whole = assembly.stacked([*map(lookup, dict.keys(items))], op.site) if key is None else None
    return whole if whole is not None and whole.ancestry.scores else None


def _ranked_by(op: Op, items: Any, key: Any) -> Lineage | None:
    """Tuples go by their first member, and the others only settle ties."""
    wanted = key.__reduce__()[1][0] if type(key) is operator.itemgetter else 0
    if not is_a(items, SEQUENCES) or not items or not is_a(items[0], (dict, *SEQUENCES)):
        return None
    own = op.lineage(items)
    if own is not None and own.rows is not None:
        return None
    found = []
    for each, held in containers.items_of(items, own):
        is_there = (
            is_a(each, SEQUENCES) and type(wanted) is int and -len(each) <= wanted < len(each)
        )
        if not (is_there or (type(each) is dict and wanted in each)):
            return None
        found.append(containers.item(each, held, wanted, each[wanted]))
    whole = assembly.stacked(found, op.site)
    return whole if whole is not None and whole.ancestry.scores else None


def _member(op: Op, items: Any, value: Any) -> Lineage | None:
    if is_a(items, SEQUENCES):
        pairs = containers.items_of(items, op.lineage(items))
        return next((lineage for each, lineage in pairs if each is value), None)
    whole = op.lineage(items)
    if whole is not None and type(whole.detail) is list:
        return next((lineage for each, lineage in whole.detail if each is value), lookup(value))
    return lookup(value)


@handler("builtins.max", "builtins.min")
def _extreme(op: Op) -> Lineage | None:
    items, result = op.args[0], op.result
    if len(op.args) > 1:
        items = list(op.args)
        containers.set_slots(items, list(map(slot_for, op.args, op.inputs)))
    if records.is_column(items) and "key" not in op.kwargs:
        lineage = op.rows(items)
        return lineage and choices.extreme(lineage, op.site, op.name, result)
    keys = keys_of(op, items)
    if keys is None or is_empty(keys):
        op.fresh = False
        return _member(op, items, result)
    if "key" not in op.kwargs and not is_a(result, SEQUENCES):
        if len(op.args) > 1 and not keys.ancestry.scores:
            return algebra.combine(op.name, list(op.arguments()), result, op.site)
        return choices.extreme(keys, op.site, op.name, result)
    op.fresh = False
    if keys.rows is not None and not keys.ancestry.scores:
        return _member(op, items, result) or choices.position_of(keys, op.site, op.name, result)
    return decided(_member(op, items, result), choices.winner(keys, op.site))


@before("builtins.:list.sort", "builtins.:list.reverse", "random.Random.shuffle")
def remember_order(op: Op) -> None:
    items = op.receiver if type(op.receiver) is list else op.argument(0)
    if type(items) is list:
        op.before = [*(containers.slots_of(items, op.lineage(items)) or ())]


def reorder(items: Any, slots: Any, lineage: Lineage | None) -> None:
    """`items` are those that had `slots`, in a new order."""
    if slots:
        containers.set_slots(items, containers.rematched(slots, items))
    if lineage is not None and lineage.rows is None and not is_empty(lineage):
        put(items, lineage)


@handler("builtins.sorted", "builtins.:list.sort", "heapq.nlargest", "heapq.nsmallest")
def _sorted(op: Op) -> Lineage | None:
    in_place = op.receiver is not None
    items = op.receiver if in_place else op.args[-1]
    result = items if in_place else op.result
    own = op.lineage(items)
    if own is not None and own.many_rows and kind_of(items) and not is_data(items):
        return sources.lost(result, [own], op.site, "sorted() of a cursor")
    slots = op.before if in_place else _slots_from(op, items, own, result)
    if slots:
        containers.set_slots(result, containers.rematched(slots, result))
    keys = keys_of(op, result if is_a(items, SEQUENCES) else items)
    if keys is not None and keys.many_rows and is_data(items):
        return reducing.statistic(keys, op.site, "sorted()")
    base = own.bare() if own and own.rows is None else Lineage()
    lineage = choices.ordered(base, keys, op.site)
    if keys is not None and keys.many_rows and result and is_a(result[0], float):
        lineage = lineage.but(detail=lists.Quantiles(op.site))
    if op.name.startswith("n"):
        return choices.top(lineage, lineage.ancestry.order)
    if in_place and (not is_empty(lineage) or id(items) in TABLE):
        put(items, lineage)
    return None if in_place else lineage


@handler("builtins.:list.reverse")
def _reverse(op: Op) -> None:
    containers.set_slots(op.receiver, (op.before or [])[::-1])


def _slots_from(op: Op, source: Any, lineage: Lineage | None, items: Any) -> Any:
    """The slots of `items`, which are those of `source` in the order of iteration."""
    if is_a(source, SEQUENCES):
        return containers.slots_of(source, lineage)
    if lineage is not None and lineage.stream and op.name in ("list", "tuple"):
        return [slot_for(each, lineage.stream(at)) for at, each in enumerate(items)]
    if lineage is not None and type(lineage.detail) is list:
        return [slot_for(value, each) for value, each in lineage.detail]
    return None


@handler(*_names("list tuple :list.copy"), "collections.deque")
def _sequence(op: Op) -> Lineage | None:
    source = op.subject
    own = op.lineage(source)
    if own is None or op.result is source or not is_a(op.result, SEQUENCES):
        op.fresh = False
        return own
    kind = kind_of(source)
    if kind and kind.is_table:
        return kind.item(source, own, 0)
    if kind or own.rows is not None:
        return own.but(index=None, stream=None)
    containers.set_slots(op.result, _slots_from(op, source, own, op.result))
    return own.bare() if not is_empty(own.bare()) else None


@handler(*_names("set frozenset :set.copy :set.union :set.difference :set.intersection"))
def _set(op: Op) -> Lineage | None:
    found = [each for _, each in op.gathered() if each.rows is None and not each.ancestry.scores]
    return learning(merge_all(each.learned for each in found))


@handler("builtins.:list.append", "builtins.:list.insert")
def _append(op: Op) -> None:
    value = op.args[-1]
    slot = slot_for(value, branches.collected(op.site, value, op.inputs[-1]))
    lists.append(op.receiver, op.own, [slot])
    entry = TABLE.get(id(op.receiver))
    if op.name == "insert" and entry and entry.slots:
        entry.slots.insert(op.args[0], entry.slots.pop())


@handler("builtins.:list.extend")
def _extend(op: Op) -> None:
    lists.extend(op.receiver, op.own, op.args[0], decided(op.inputs[0], op.control), op.site)


@before("builtins.:list.pop", "builtins.:list.remove")
def _before_pop(op: Op) -> None:
    if op.own is not None and (slots := containers.slots_of(op.receiver, op.own)):
        containers.set_slots(op.receiver, slots)
        op.before = slots


@handler("builtins.:list.pop")
def _pop(op: Op) -> Lineage | None:
    op.fresh = False
    slot = op.before.pop(*op.args) if op.before else None
    return choices.top(
        containers.from_slot(op.result, slot), op.own.ancestry.order if op.own else None
    )


@handler(*_names(":list.remove :set.add :set.remove :set.discard :set.update"))
def _member_changed(op: Op) -> None:
    for value, lineage in op.arguments():
        if op.name == "add":
            lookups.add(op.receiver, lineage, op.site)
        chosen = branches.collected(op.site, value, containers.gather(value, lineage, op.site))
        if chosen is not None and chosen.rows is None and chosen.learned:
            own = op.own if op.own and op.own.rows is None else None
            put(op.receiver, decided(own, chosen.learned) or TRACKED)


@handler("builtins.:list.index", "builtins.:tuple.index")
def _index(op: Op) -> Lineage | None:
    wanted = op.inputs[0]
    return learning(wanted.learned) if wanted and wanted.rows is None else wanted


@handler("builtins.:list.count", "builtins.:tuple.count")
def _count(op: Op) -> Lineage | None:
    whole = op.data(op.receiver)
    return whole and reducing.reduced(whole, op.site, "count", op.result)


@handler(*_names(":dict.get :dict.pop :dict.setdefault"))
def _get(op: Op) -> Lineage | None:
    op.args, op.inputs = [op.receiver, op.args[0]], [op.own, op.inputs[0]]
    return operators.getitem(op)


@handler(*_names("dict :dict.copy :dict.update"), "collections.OrderedDict")
def _dict(op: Op) -> Lineage | None:
    made = op.receiver if op.name == "update" else op.result
    whole = None
    copied = [(op.receiver, op.own)] if op.name == "copy" else zip(op.args, op.inputs, strict=True)
    for source, lineage in copied:
        if lineage is not None and is_a(source, dict):
            for key, value in dict.items(source):
                held = containers.item(source, lineage, key, value)
                containers.set_slot(made, key, value, decided(held, op.control))
        elif lineage is not None and lineage.stream:
            if made and (first := lineage.stream(0)) and first.parts:
                lookups.of_cells(made, reach.whole_of(first.parts[-1]), op.site)
            for position, (key, value) in enumerate(made.items()):
                pair = lineage.stream(position)
                containers.set_slot(
                    made, key, value, pair.parts[-1] if pair and pair.parts else pair
                )
        elif lineage is not None and lineage.many_rows and len(lineage.rows or ()) == len(made):
            last = lineage.bare(ancestry=lineage.columns[-1] if lineage.columns else None)
            for position, (key, value) in enumerate(made.items()):
                containers.set_slot(made, key, value, row_at(last, position))
        elif lineage is not None and lineage.many_rows:
            whole = learning(given.inherited([lineage]))
        if lineage is not None and lineage.rows is None and not is_a(source, dict):
            whole = lineage.bare()
    for key, value in op.kwargs.items():
        containers.set_slot(made, key, value, op.named.get(key))
    return None if op.name == "update" else whole


@handler(*_names(":dict.items :dict.values :dict.keys"), "collections.OrderedDict.items")
@handler("collections.OrderedDict.values")
def _view(op: Op) -> Lineage | None:
    table, own = op.receiver, op.own
    if not (own or containers.may_hold_lineage(table)) or len(table) > 100_000:
        return None
    pairs = containers.items_of(table, own)
    whole = own.ancestry._replace(scores=()) if own and own.rows is None else Lineage().ancestry
    if op.name == "keys":
        return Lineage(whole)
    found = [each for _, each in pairs]
    if op.name == "items":
        found = [each and Lineage(parts=[None, each]) for each in found]
    return Lineage(whole, detail=pairs, stream=lambda at: found[at] if at < len(found) else None)


@handler("builtins.getattr")
def _getattr(op: Op) -> Lineage | None:
    op.args, op.inputs = op.args[:2], op.inputs[:2]
    return operators.getattribute(op)


@handler("builtins.setattr")
def _setattr(op: Op) -> None:
    operators.store_attribute(op)
