"""Faiss: an index learns the rows that are added to it, and a search looks each row up there."""

from __future__ import annotations

from collections.abc import Iterator

from caulk.libraries import Call, Event, Fit, Predict, summary


@summary("faiss.Index.add*", "faiss.Index.train", "faiss.Kmeans.train")
def add(call: Call) -> Iterator[Event]:
    yield Fit(call.receiver, call.argument(0), keeps=[call.receiver])


@summary("faiss.Index.search", "faiss.Kmeans.assign")
def search(call: Call) -> Iterator[Event]:
    yield Predict(call.receiver, call.argument(0), call.result)
