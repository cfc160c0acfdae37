"""Keras: its data sets and its preprocessing."""

from __future__ import annotations

from collections.abc import Iterator

from caulk.flow.calls import is_instance
from caulk.flow.events import Learner, StandIn
from caulk.libraries import Call, Event, Fit, Holds, Source, Transform, summary


@summary("keras.src.datasets.load_data")
def load_data(call: Call) -> Iterator[Event]:
    name = call.function.__module__.rpartition(".")[2]
    key = (name, repr(call.args), repr(sorted(call.kwargs.items())))
    for side, tables in zip(("train", "test"), call.result or (), strict=False):
        yield Source(tables, f"{name} ({side})", (key, side))


@summary("keras.to_categorical", "keras.pad_sequences")
def recode(call: Call) -> Iterator[Event]:
    yield Transform(None, call.argument(0), call.result)


@summary("keras.src.utils.normalize")
def normalize(call: Call) -> Iterator[Event]:
    data = call.argument(0)
    across_rows = call.argument("axis", -1) in (0, None) or len(getattr(data, "shape", ())) == 1
    yield Transform(data if across_rows else None, data, call.result)


@summary("keras.Tokenizer.fit_on_texts")
def fit_on_texts(call: Call) -> Iterator[Event]:
    words = call.receiver
    # Without a limit, counts only decide which number stands for which word.
    kind: Learner = "transformer" if vars(words).get("num_words") else "vocabulary"
    yield Fit(words, call.argument(0), kind=kind, keeps=[words], slight=True)


@summary(*(f"keras.Tokenizer.{name}" for name in ("texts_to_sequences", "*_to_matrix")))
def tokenize(call: Call) -> Iterator[Event]:
    yield Transform(call.receiver, call.argument(0), call.result)


@summary("keras.ImageDataGenerator.fit")
def fit_images(call: Call) -> Iterator[Event]:
    state = vars(call.receiver)
    learns = state["featurewise_center"] or state["featurewise_std_normalization"]
    yield Fit(call.receiver, call.argument(0), kind="transformer" if learns else "stateless")


@summary("keras.ImageDataGenerator.flow")
def flow(call: Call) -> Iterator[Event]:
    """The validation subset is the first rows, unlike that of `fit`."""
    images, subset, rows = call.argument("x"), call.argument("subset"), None
    images = images[0] if type(images) in (list, tuple) else images
    if subset is not None:
        cut = int(len(images) * call.receiver._validation_split)
        rows = range(cut) if subset == "validation" else range(cut, len(images))
    # The images as the generator will hand them out.
    changed = StandIn()
    yield Transform(call.receiver, images, changed)
    yield Holds(call.result, changed, call.argument("y"), rows)


@summary("keras.Layer.adapt")
def adapt(call: Call) -> Iterator[Event]:
    layer, data = call.receiver, call.argument(0)
    if is_instance(layer, "keras.TextVectorization", "keras.IndexLookup"):
        settings = layer.get_config()
        weighs = settings.get("output_mode") == "tf_idf"
        kind: Learner = "transformer" if weighs or settings.get("max_tokens") else "vocabulary"
        yield Fit(layer, data, kind=kind, slight=not weighs)
    else:
        yield Fit(layer, data, kind="transformer")
