"""TensorFlow: the calls that make a `tf.data.Dataset`, or join several."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, files, folders, sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.given import inherited, rows_in
from caulk.flow.kinds import kind_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.libraries.shared.feeds import Feed
from caulk.libraries.shared.handlers import nothing, run_plain
from caulk.libraries.tensorflow import iterators, streams
from caulk.libraries.tensorflow.streams import Reshuffle, Stream
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place
from caulk.lineage.values import Ancestry, Lineage, new_column

Change = Callable[..., Stream | None]

METHOD = "tensorflow.DatasetV2."
_FUNCTION = "tensorflow.python.data."
_MOST_NUMBERS = 10**7


def _tf() -> Any:
    return sys.modules["tensorflow"]


def _width(spec: Any) -> int:
    return len(_tf().nest.flatten(spec))


def made(op: Op, dataset: Any, change: Change, *inputs: Any, fixed: bool = True) -> None:
    """`dataset` yields what `change` makes of the streams of `inputs`."""
    spec, getters = dataset.element_spec, [streams.getter(each) for each in inputs]
    width, is_eager = _width(spec), _tf().executing_eagerly()

    def stream() -> Stream | None:
        given = [each() for each in getters]
        found = change(*given) if is_eager and all(given) else None
        return found and found.mixed(width)

    iterators.watch(op.site)
    op.read = None
    features = _width(spec[0]) if type(spec) is tuple and len(spec) > 1 else None
    streams.describe(dataset, stream, features, fixed=fixed and all(map(streams.is_fixed, inputs)))


before(METHOD + "*")(run_plain)
handler(METHOD + "as_numpy_iterator", METHOD + "cardinality", METHOD + "options")(nothing)
handler("tensorflow.NumpyIterator.*", "tensorflow.OwnedIterator.*")(nothing)


def _arrays(value: Any) -> list[Any]:
    """Unlike in other nests, a list is one tensor."""
    if isinstance(value, dict):
        value = tuple(value[key] for key in sorted(value))
    return [e for part in value for e in _arrays(part)] if isinstance(value, tuple) else [value]


@handler(_FUNCTION + "from_tensor_slices", _FUNCTION + "from_tensors")
def _from_tensors(op: Op) -> None:
    arrays = _arrays(op.argument(0))
    lead = next((e for e in map(op.data, arrays) if e and e.many_rows and not e.axis), None)
    lead = lead or op.rows(arrays[0])
    if lead is None or lead.rows is None or not lead.many_rows:
        return made(op, op.result, lambda: None)
    sources.examine(arrays[0], lead)
    fields = []
    for each in (op.rows(value, lead) or Lineage() for value in arrays):
        is_aligned = each.rows is not None and len(each.rows) == len(lead.rows)
        own = each if is_aligned else lead.bare(ancestry=new_column(Ancestry(inherited([each]))))
        fields.append(own.but(index=None, detail=None))
    stream = streams.of_rows(fields, is_cheap=True)
    if op.name == "from_tensors":
        stream = stream._replace(ends=stream.ends[-1:], is_batched=True)
    return made(op, op.result, lambda: stream)


@before(_FUNCTION + "from_generator")
def _before_generator(op: Op) -> None:
    op.before = feed = Feed(op.site)
    original = op.argument("generator")

    def generator(*args: Any) -> Any:
        with feed.fetching():
            batches = iter(original(*args))
        return feed.watching(batches)

    if callable(original):
        kwargs = {name: value for name, value in op.kwargs.items() if name != "generator"}
        op.run = functools.partial(op.function, generator, *op.args[1:], **kwargs)


@handler(_FUNCTION + "from_generator")
def _from_generator(op: Op) -> None:
    feed: Feed = op.before

    def stream() -> Stream | None:
        fields = feed.fields()
        return Stream(fields, is_batched=feed.is_batched) if fields else None

    made(op, op.result, stream, fixed=False)


def file_rows(op: Op, paths: Sequence[str]) -> Lineage:
    """A row for each file, which is the same whenever that file is named."""
    listed = folders.listing(paths, op.site).plus(files.behind(map(files.key_of, paths), op.site))
    folders.compare(listed.rows or Rows(range(0)))
    return listed


@handler(*(f"{_FUNCTION}{name}*" for name in ("TFRecord", "TextLine", "FixedLength", "Csv")))
def _from_files(op: Op) -> None:
    """How many records a file has is not known, so it counts as one row."""
    given = op.argument(0)
    if is_instance(given, "tensorflow.DatasetV2"):
        return made(op, op.result, lambda stream: stream._replace(ends=None), given)
    names = np.ravel(kind.content(given) if (kind := kind_of(given)) else given)
    lineage = file_rows(op, [os.fsdecode(each) for each in names.tolist()])
    return made(op, op.result, lambda: Stream([lineage]))


@handler(_FUNCTION + "list_files")
def _list_files(op: Op) -> None:
    patterns = np.ravel(kind.content(p) if (kind := kind_of(p := op.argument(0))) else p).tolist()
    paths = sorted(each for pattern in patterns for each in _tf().io.gfile.glob(pattern))
    stream = streams.of_rows([file_rows(op, paths)])
    if op.argument("shuffle") is not False:
        stream = stream._replace(reshuffle=Reshuffle(op.place, len(paths)))
    made(op, op.result, lambda: stream)


@handler(_FUNCTION + "zip")
def _zip(op: Op) -> None:
    def zipped(*parts: Stream) -> Stream:
        counts = [len(each.ends) for each in parts if each.ends is not None and not each.repeats]
        if len(counts) == len(parts):
            parts = tuple(each.elements(slice(min(counts)), site) for each in parts)
        fields = [field for each in parts for field in each.fields]
        whole = parts[0]._replace(
            reshuffle=next((each.reshuffle for each in parts if each.reshuffle), None),
            is_cheap=all(each.is_cheap for each in parts),
        )
        others = [each for each in fields if len(each.rows or ()) != len(whole.rows)]
        if not others:
            return whole._replace(fields=fields)
        lost = sources.unknown_step(site, "zip() of data sets of two sizes", rows_in(others))
        fields = [each.bare(rows=whole.rows) if each in others else each for each in fields]
        return whole._replace(fields=fields).plus(lost)

    site = op.site
    made(op, op.result, zipped, *op.result._inputs())


def _joined(place: Place, *parts: Stream) -> Stream:
    each_field = zip(*(each.fields for each in parts), strict=True)
    fields = [assembly.end_to_end(each, place.site) for each in each_field]
    rows = fields[0].rows
    fields = [e.but(rows=rows) if rows and e.rows and e.rows.same(rows) else e for e in fields]
    ends = None
    if all(each.ends is not None and not each.repeats for each in parts):
        ends = np.cumsum(np.concatenate([np.diff(each.ends, prepend=0) for each in parts]))
    # A cut may now fall between the parts, or within one that is shuffled anew.
    ends = None if any(each.reshuffle for each in parts) else ends
    is_cheap = all(each.is_cheap for each in parts)
    return Stream(fields, ends, parts[0].is_batched, is_cheap=is_cheap)


@handler(METHOD + "concatenate")
def _concatenate(op: Op) -> None:
    made(op, op.result, functools.partial(_joined, op.place), op.receiver, op.argument(0))


@handler(_FUNCTION + "sample_from_datasets*", _FUNCTION + "choose_from_datasets*")
def _interleaved(op: Op) -> None:
    place = op.place
    made(op, op.result, lambda *parts: _joined(place, *parts)._replace(ends=None), *op.argument(0))


@handler(_FUNCTION + "*")
def _any_source(op: Op) -> Lineage | None:
    if not is_instance(op.result, "tensorflow.DatasetV2"):
        return unknown.call(op)
    is_range = op.name == "range" and _tf().executing_eagerly()
    count, stream = int(op.result.cardinality()) if is_range else 0, None
    if 0 < count <= _MOST_NUMBERS:
        numbers = Lineage(new_column(Ancestry()), rows=RUN.ledger.new_rows(count, op.site))
        stream = streams.of_rows([numbers], is_cheap=True)
    made(op, op.result, lambda: stream)
    return None
