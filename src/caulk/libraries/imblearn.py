"""imbalanced-learn: samplers and metrics. Its pipelines and ensembles are plain estimators."""

from __future__ import annotations

from collections.abc import Iterator

from caulk.flow.calls import is_instance
from caulk.libraries import Call, Event, Resample, summary
from caulk.libraries.sklearn import structure
from caulk.libraries.sklearn.metrics import metric

_BY_CHANCE = ("imblearn.RandomOverSampler", "imblearn.RandomUnderSampler")


@summary("imblearn.SamplerMixin.fit_resample", "imblearn.Pipeline.fit_resample")
def fit_resample(call: Call) -> Iterator[Event]:
    sampler = call.receiver
    data, labels = call.result[:2] if call.finished else (None, None)
    learns = not all(is_instance(step, *_BY_CHANCE) for step in structure.leaves(sampler))
    positions = vars(sampler).get("sample_indices_")
    yield Resample(sampler, call.argument(0), call.argument(1), data, labels, positions, learns)


summary("imblearn.metrics.*_score", "imblearn.metrics.classification_report_imbalanced")(metric)
