"""Hugging Face `transformers`: tokenizers, saved models and the `Trainer`."""

from __future__ import annotations

import glob
import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from caulk.flow import branches, models
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, number_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared import callbacks, training
from caulk.libraries.shared.handlers import nothing
from caulk.lineage.decisions import STOPPING_POINT
from caulk.lineage.influences import NOTHING, Learned, merge_all, merged, only
from caulk.lineage.values import DATA, ONE_ROW, Lineage, Score, blend, new_column

_TOKENIZER = "transformers.PreTrainedTokenizerBase"
_STEERS = ("should_training_stop", "should_epoch_stop", "load_state_dict")
_NOT_SCORES = ("runtime", "_per_second", "_time", "epoch", "step", "num_input_tokens_seen")


def _tag_encoding(result: Any, lineage: Lineage) -> Lineage:
    is_encoding = is_instance(result, "transformers.BatchEncoding") or type(result) is dict
    for member in result.values() if is_encoding else ():
        if is_data(member) or type(member) is list:
            put(member, lineage)
    return lineage


@handler(
    *(f"{_TOKENIZER}.{name}" for name in ("__call__", "*encode*", "*decode", "pad", "tokenize"))
)
def _tokenized(op: Op) -> Lineage | None:
    """A tokenizer learns nothing from the texts that it is applied to."""
    given = [value for value, _ in op.arguments() if is_data(value) or is_a(value, (list, str))]
    found = [each for value in given if (each := op.data(value)) and each.rows is not None]
    # The batches that `map` hands to a function are not new data.
    if not found and given and not is_a(given[0], str) and all(o.is_user for o in RUN.stack()):
        found = [each] if (each := op.rows(given[0])) else []
    if not found:
        return None
    ancestry = blend(each.ancestry for each in found)
    lineage = found[0].bare(ancestry=new_column(ancestry) if ancestry.role == DATA else ancestry)
    if lineage.axis == ONE_ROW and op.kwargs.get("return_tensors"):
        lineage = lineage.bare(axis=0)
    return _tag_encoding(op.result, lineage)


@handler("transformers.BatchEncoding.*")
def _of_encoding(op: Op) -> Lineage | None:
    op.fresh = False
    if op.name in ("to", "convert_to_tensors", "copy") and op.own is not None:
        put(op.result, _tag_encoding(op.result, op.own))
    return None


handler(f"{_TOKENIZER}.*")(nothing)


@handler("transformers.PreTrainedModel.save_pretrained")
def _save_pretrained(op: Op) -> None:
    branches.keep(op.control)
    training.save(op, op.argument(0), op.receiver)


@handler("transformers.PreTrainedModel.from_pretrained")
@handler("transformers._BaseAutoModelClass.from_pretrained")
def _from_pretrained(op: Op) -> None:
    if is_instance(op.result, "torch.Module"):
        training.load(op, op.argument(0), op.result)


@handler("transformers.Pipeline.__call__", "transformers.Pipeline.predict")
def _pipeline(op: Op) -> Lineage | None:
    given = op.argument(0)
    data = op.data(given) if is_a(given, str) else op.rows(given)
    if data is None or type(op.result) not in (list, dict):
        return None
    return training.predicted(op, op.receiver.model, data).but(axis=data.axis)


@handler("transformers.*Trainer", "transformers.Trainer.__init__")
def _trainer(op: Op) -> None:
    settings = models.settings_in(op, [op.argument("args"), op.argument("callbacks")])
    made = op.result if op.receiver is None else op.receiver
    models.configure(made, merged(settings, op.control))


before("transformers.Trainer.evaluate", "transformers.Trainer.predict")(training.begin)
handler("transformers.TrainerCallback.*")(nothing)


def _sets(op: Op, given: Any, prefix: str) -> dict[str, Lineage | None]:
    """The rows behind the figures whose names have each prefix."""
    sets = {f"{prefix}_{k}": v for k, v in given.items()} if is_a(given, dict) else {prefix: given}
    return {name: training.rows_of(op, data) for name, data in sets.items()}


def _set_of(name: str, sets: Mapping[str, Any]) -> str | None:
    if name.endswith(_NOT_SCORES):
        return None
    return max((prefix for prefix in sets if name.startswith(f"{prefix}_")), key=len, default=None)


def _score(op: Op, data: Lineage | None, name: str, value: Any) -> Score:
    predicted = training.predicted(op, op.receiver.model, data)
    return training.measured(op, name, predicted, training.truth_of(data), value)


def _has_callback(trainer: Any, *names: str) -> bool:
    return any(is_instance(each, *names) for each in trainer.callback_handler.callbacks)


def _steered(trainer: Any) -> str | None:
    if trainer.args.load_best_model_at_end:
        return "checkpoint"
    if _has_callback(trainer, "transformers.EarlyStoppingCallback"):
        return "stopping point"
    # A schedule that goes by a figure asks for it in each step.
    step = getattr(trainer.lr_scheduler, "step", None)
    if step is not None and "metrics" in inspect.signature(step).parameters:
        return "learning rate"
    return None


def _is_figure(word: str) -> bool:
    return word.startswith(("eval", "on_evaluate", "best_metric", "log_history"))


class _Training:
    """One call of `train`, whose model and figures the user's callbacks see as it goes."""

    def __init__(self, op: Op) -> None:
        self._op, trainer = op, op.receiver
        self._step: int | None = None
        self._logged = 0
        given = trainer.callback_handler.callbacks
        hooks = {name for each in given for name in callbacks.hooks_of(each)}
        flags = (*_STEERS, "should_save")
        self.watch = callbacks.Watch(
            op, given, hooks, self._catch_up, flags, lambda: trainer.control
        )

    def learn(self) -> None:
        op, trainer = self._op, self._op.receiver
        if self._step is None and type(resumed := op.argument("resume_from_checkpoint")) is str:
            training.load(op, resumed, trainer.model)
        self._step = trainer.state.global_step
        training.train(op, trainer.model, [training.rows_of(op, trainer.train_dataset)], [trainer])

    def _catch_up(self, hook: str) -> bool:
        op, state = self._op, self._op.receiver.state
        if state.global_step != self._step:
            self.learn()
        entries, self._logged = state.log_history[self._logged :], len(state.log_history)
        sets = _sets(op, op.receiver.eval_dataset, "eval") if entries else {}
        for name, value in (figure for entry in entries for figure in entry.items()):
            if (prefix := _set_of(name, sets)) and type(value) is float and not lookup(value):
                put(value, training.holding(_score(op, sets[prefix], name, value)))
        return True

    def doubt(self, watched: Sequence[Lineage | None], actions: Sequence[str]) -> Learned:
        op = self._op
        return merge_all(
            callbacks.doubt(op, each, watched, actions=actions, is_figure=_is_figure)
            for each in (op.receiver, *op.receiver.callback_handler.callbacks)
            if not self.watch.has_followed(each)
        )


@before("transformers.Trainer.train")
def _before_train(op: Op) -> None:
    training.begin(op)
    run = _Training(op)
    op.finish = lambda op: _train(run, op)


handler("transformers.Trainer.train")(nothing)


def _train(run: _Training, op: Op) -> None:
    trainer, model = op.receiver, op.receiver.model
    run.learn()
    own = run.watch.steering(STOPPING_POINT, *_STEERS)
    sets = _sets(op, trainer.eval_dataset, "eval")
    watched = [] if trainer.eval_dataset is None else list(sets.values())
    training.taint(model, merged(run.doubt(watched, _STEERS), only(own, ("unknown",))))
    history: dict[str, list[Any]] = {}
    for entry in trainer.state.log_history:
        for name, value in entry.items():
            if _set_of(name, sets) and number_of(value) is not None:
                history.setdefault(name, []).append(value)
    rows = {name: sets[_set_of(name, sets) or ""] for name in history}
    scores = {name: _score(op, rows[name], name, values[-1]) for name, values in history.items()}
    monitor = "eval_" + str(trainer.args.metric_for_best_model or "loss").removeprefix("eval_")
    best = steering = NOTHING
    if monitor in history:
        what, figure = _steered(trainer), trainer.state.best_metric
        best = models.chosen_on(op, rows[monitor], what or "checkpoint", history[monitor], figure)
        steering = best if what else NOTHING
        training.tag_best(trainer.state, "best_metric", scores[monitor], best)
    steering = merged(steering, own)
    for name, score in scores.items():
        training.tag_log(op, score, history[name], steering, shown=True)
    kept = merged(
        run.watch.steering("checkpoint", "should_save"), run.doubt(watched, ["should_save"])
    )
    pattern = os.path.join(glob.escape(str(trainer.args.output_dir)), "checkpoint-*")
    for folder in training.written(op, pattern):
        training.save(op, folder, model, kept)
    training.save(op, trainer.state.best_model_checkpoint, model, best)
    training.taint(model, steering)


def _tag_metrics(op: Op, metrics: Any, sets: Mapping[str, Any], *, shown: bool) -> None:
    figures = {name: value for name, value in (metrics or {}).items() if _set_of(name, sets)}

    def score(name: str, value: Any) -> Score:
        return _score(op, sets[_set_of(name, sets) or ""], name, value)

    training.tag_figures(op, figures, score, shown=shown)
    # The trainer logs a copy of each figure, for `state.log_history`.
    for name, value in (op.receiver.state.log_history or [{}])[-1].items():
        if name in figures and op.name == "evaluate" and (lineage := lookup(figures[name])):
            put(value, lineage)


@handler("transformers.Trainer.evaluate")
def _evaluate(op: Op) -> None:
    trainer, given = op.receiver, op.argument("eval_dataset")
    if given is None or type(given) is str:
        given = trainer.eval_dataset if given is None else trainer.eval_dataset[given]
    sets = _sets(op, given, op.argument("metric_key_prefix", "eval"))
    printers = ("transformers.PrinterCallback", "transformers.NotebookProgressCallback")
    _tag_metrics(op, op.result, sets, shown=_has_callback(trainer, *printers))


@handler("transformers.Trainer.predict")
def _predict(op: Op) -> None:
    sets = _sets(op, op.argument("test_dataset"), op.argument("metric_key_prefix", "test"))
    data, (predictions, labels, metrics) = next(iter(sets.values())), op.result
    predicted = training.predicted(op, op.receiver.model, data)
    for values, lineage in ((predictions, predicted), (labels, training.truth_of(data))):
        for each in values if type(values) is tuple else [values]:
            if lineage is not None and is_data(each):
                put(each, lineage)
    _tag_metrics(op, metrics, sets, shown=False)


@handler("transformers.Trainer.save_model")
def _save_model(op: Op) -> None:
    branches.keep(op.control)
    folder = op.argument("output_dir") or op.receiver.args.output_dir
    training.save(op, folder, op.receiver.model)


@handler("transformers.Trainer.log", "transformers.Trainer.*_metrics")
def _logged(op: Op) -> None:
    for value, _ in op.arguments():
        for figure in value.values() if type(value) is dict else ():
            for score in lineage.ancestry.scores if (lineage := lookup(figure)) else ():
                training.show(op, score)
