"""Lightning: the `Trainer`'s four calls, and the callbacks that monitor a validation figure."""

from __future__ import annotations

import types
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from caulk.flow import assembly, branches, containers, models, output, reducing, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, number_of, register_kind, shape_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries import lightning_fabric
from caulk.libraries.shared import callbacks, feeds, training
from caulk.libraries.shared.handlers import Helper, nothing
from caulk.libraries.torch.weights import tensors_in
from caulk.lineage.decisions import STOPPING_POINT, decided, decisions_in
from caulk.lineage.influences import Learned, merge_all, merged, only
from caulk.lineage.values import Lineage, Score

__all__ = ["lightning_fabric"]

_ROOTS = ("lightning", "pytorch_lightning")
_ACTIONS = ("should_stop", "load_state_dict")
_DATA_HOOKS = ("setup", "prepare_data", "_dataloader")


def _named(*names: str) -> list[str]:
    return [f"{root}.{name}" for root in _ROOTS for name in names]


@before(*_named("Trainer.fit", "Trainer.validate", "Trainer.test", "Trainer.predict"))
def _before(op: Op) -> None:
    """Only the hooks that prepare data are traced. The call itself tells the rest."""
    op.quiet = lambda name: not name.endswith(_DATA_HOOKS)
    for value, _ in op.arguments():
        if type(value) is types.GeneratorType:
            feeds.watch_generator(op, value)
    if op.name == "fit":
        op.before = _Fit(op)


@handler(*_named("Trainer"))
def _trainer(op: Op) -> None:
    values = [value for value, _ in op.arguments()]
    models.configure(op.result, merged(models.settings_in(op, values), op.control))


def _loaders(value: Any) -> list[Any]:
    if is_instance(value, *_named("CombinedLoader")):
        return list(value.flattened)
    if type(value) in (list, tuple, dict):
        members = value.values() if type(value) is dict else value
        return [each for member in members for each in _loaders(member)]
    return [] if value is None else [value]


def _rows(op: Op, used: Any) -> list[Lineage | None]:
    """Lightning may rebuild a loader, so look for the user's own one on the same data set."""
    offered = [
        each for value, _ in (*op.arguments(), *(op.returns or ())) for each in _loaders(value)
    ]
    offered = [each for each in offered if is_instance(each, "torch.DataLoader")]
    found: list[Lineage | None] = []
    for loader in _loaders(used):
        if not is_instance(loader, "torch.DataLoader"):
            found.append(feed.data_set() if (feed := feeds.of(op, loader)) else None)
            continue
        if not any(each is loader for each in offered):
            same = {id(each): each for each in offered if each.dataset is loader.dataset}
            loader = same.popitem()[1] if len(same) == 1 else loader
        found.append(training.rows_of(op, loader))
    return found


def _together(op: Op, parts: Sequence[Lineage | None]) -> Lineage | None:
    known = [each for each in parts if each is not None]
    if not known or len(known) < len(parts):
        return None
    return known[0] if len(known) == 1 else assembly.end_to_end(known, op.site)


def _logged(op: Op, loop: Any, sets: Sequence[Lineage | None]) -> dict[str, Lineage | None]:
    """The names of the figures that a loop logged, each with the rows behind it."""
    found = {}
    for result in loop._results.values():
        meta, at = result.meta, result.meta.dataloader_idx
        data = sets[at] if at is not None and at < len(sets) else _together(op, sets)
        for name in (meta.name, f"{meta.name}_step", f"{meta.name}_epoch"):
            suffixed = at is not None and meta.add_dataloader_idx
            found[f"{name}/dataloader_idx_{at}" if suffixed else name] = data
    return found


def _score(op: Op, data: Lineage | None, name: str, value: Any) -> Score:
    predicted = training.predicted(op, op.receiver.lightning_module, data)
    return training.measured(op, name, predicted, training.truth_of(data), value)


def _resume(op: Op) -> Any:
    """The model, with the weights of the checkpoint that this call loaded into it, if any."""
    trainer = op.receiver
    # Unlike the others, `fit` forgets the path when it ends.
    path = op.argument("ckpt_path") if op.name == "fit" else trainer.ckpt_path
    if path is not None:
        training.load(op, path, trainer.lightning_module)
    return trainer.lightning_module


def _steering(trainer: Any) -> Iterator[tuple[str, Any, Any]]:
    for callback in trainer.early_stopping_callbacks:
        yield "stopping point", callback.monitor, callback
    for config in trainer.lr_scheduler_configs:
        if config.reduce_on_plateau:
            yield "learning rate", config.monitor, None


class _Fit:
    """One call of `fit`. Those of the user's hooks that read its figures or steer it are traced."""

    def __init__(self, op: Op) -> None:
        self._op, trainer = op, op.receiver
        self._step = trainer.global_step
        self._is_resumed = False
        self.own_figures: dict[str, Score] = {}
        """Those that the traced hooks have computed and logged."""
        owners = [op.argument("model"), *trainer.callbacks]
        hooks = {
            name
            for owner in owners
            for name, hook in callbacks.hooks_of(owner).items()
            if any(word.endswith(("_metrics", *_ACTIONS)) for word in callbacks.words_in(hook))
            or (owner is not owners[0] and callbacks.rows_held(owner))
        }
        self.watch = callbacks.Watch(
            op, owners, hooks, self._catch_up, _ACTIONS[:1], lambda: trainer
        )

    def learn(self) -> Any:
        op, trainer = self._op, self._op.receiver
        model = trainer.lightning_module if self._is_resumed else _resume(op)
        self._is_resumed, self._step = True, trainer.global_step
        training.train(op, model, _rows(op, trainer.train_dataloader), [trainer])
        return model

    def _catch_up(self, hook: str) -> bool:
        if self._op.receiver.global_step != self._step:
            self.learn()
        return self._is_resumed

    def tag(self, figures: Any) -> None:
        op, epoch = self._op, self._op.receiver.fit_loop.epoch_loop
        rows = _logged(op, epoch, _rows(op, op.receiver.train_dataloader))
        rows |= _logged(op, epoch.val_loop, _rows(op, epoch.val_loop._combined_loader))
        for name, value in figures.items() if self._is_resumed else ():
            if name in rows and lookup(value) is None and number_of(value) is not None:
                score = self.own_figures.get(name) or _score(op, rows[name], name, value)
                put(value, training.holding(score))


def _fit_in_progress() -> _Fit | None:
    return next((op.before for op in RUN.stack() if type(op.before) is _Fit), None)


class _Trainer(Helper):
    """Its figures are computed when they are read, so that is when they get their lineage."""

    def getattr(self, op: Op) -> Lineage | None:
        if op.args[1].endswith("_metrics") and (fit := _fit_in_progress()):
            fit.tag(op.result)
        op.fresh, own = False, op.inputs[0]
        found = containers.item(op.args[0], None, op.args[1], op.result)
        return decided(found, decisions_in(own.learned)) if own else found

    def setattr(self, op: Op) -> None:
        trainer, name, value = op.args
        containers.set_slot(trainer, name, value, op.inputs[2])


register_kind(_Trainer(), *_named("Trainer"))


def _doubt(op: Op, sets: Sequence[Lineage | None], figures: Collection[str]) -> Learned:
    """The user's callbacks may steer, and so may the hooks of the module itself."""

    def is_figure(word: str) -> bool:
        return word in figures or "validation" in word or word.endswith("_metrics")

    trainer = op.receiver
    found = [
        callbacks.doubt(op, each, sets, actions=_ACTIONS, is_figure=is_figure)
        for each in (trainer.lightning_module, *trainer.callbacks)
        if not op.before.watch.has_followed(each)
    ]
    for config in trainer.lr_scheduler_configs:
        if (
            is_instance(config.scheduler, "torch.ReduceLROnPlateau")
            and not config.reduce_on_plateau
        ):
            # Under manual optimisation the module steps it, by any figure.
            found.append(callbacks.unseen_choice(op, config.scheduler, sets))
    return merge_all(found)


@handler(*_named("Trainer.fit"))
def _fit(op: Op) -> None:
    fit: _Fit = op.before
    trainer, model = op.receiver, fit.learn()
    loop = trainer.fit_loop.epoch_loop.val_loop
    sets = _rows(op, loop._combined_loader)
    watched = _logged(op, loop, sets)
    own = fit.watch.steering(STOPPING_POINT, _ACTIONS[0])
    watched |= {name: training.rows_behind(score) for name, score in fit.own_figures.items()}
    training.taint(model, merged(_doubt(op, sets, watched), only(own, ("unknown",))))
    figures = {k: v for k, v in trainer.callback_metrics.items() if k in watched}
    scores = {name: _score(op, watched[name], name, value) for name, value in figures.items()}

    def choice(what: str, monitor: Any, callback: Any, attribute: str) -> Learned:
        if monitor not in watched:
            return {}
        best = getattr(callback, attribute, None)
        learned = models.chosen_on(op, watched[monitor], what, best=best)
        if best is not None and monitor in scores:
            training.tag_best(callback, attribute, scores[monitor], learned)
        return learned

    steering = merge_all([own, *(choice(*each, "best_score") for each in _steering(trainer))])
    training.taint(model, steering)
    in_bar = trainer.progress_bar_metrics if trainer.progress_bar_callback else ()
    for name, score in scores.items():
        shown = bool(trainer.loggers) or name in in_bar
        training.tag_log(op, score, [figures[name]], steering, shown=shown)
    for callback in trainer.checkpoint_callbacks:
        if is_instance(callback, *_named("ModelCheckpoint")):
            best = choice("checkpoint", callback.monitor, callback, "best_model_score")
            for path in (*callback.best_k_models, callback.best_model_path):
                is_picked = callback.save_top_k != -1 or path == callback.best_model_path
                training.save(op, path, model, best if is_picked else {})
            training.save(op, callback.last_model_path, model)


@handler(*_named("Trainer.validate", "Trainer.test"))
def _evaluate(op: Op) -> None:
    trainer = op.receiver
    _resume(op)
    loop = trainer.test_loop if op.name == "test" else trainer.validate_loop
    sets = _rows(op, loop._combined_loader)
    logged = _logged(op, loop, sets)

    def score(name: str, value: Any) -> Score:
        return _score(op, logged.get(name) or _together(op, sets), name, value)

    for figures in op.result:
        training.tag_figures(op, figures, score, shown=op.argument("verbose", True))
    training.tag_figures(op, trainer.callback_metrics, score, shown=False)
    if not any(op.result):
        what = "a test that logged no metric, whose steps may print scores of their own"
        output.show(
            [(None, reducing.unchecked(op.site, sources.unknown_step(op.site, what)))], op.site
        )


@handler(*_named("Trainer.predict"))
def _predict(op: Op) -> None:
    model, used = _resume(op), op.receiver.predict_dataloaders
    sets = _rows(op, used)
    results = [op.result] if len(sets) == 1 else op.result or ()
    for loader, data, batches in zip(_loaders(used), sets, results, strict=False):
        whole, start = training.predicted(op, model, data), 0
        in_order = is_instance(getattr(loader, "sampler", None), "torch.SequentialSampler")
        for batch in batches if is_a(batches, list) else ():
            tensors = list(tensors_in(batch))
            count = (*shape_of(tensors[0]), 1)[0] if tensors else 0
            if whole.rows is not None and in_order and start + count <= len(whole.rows):
                lineage = whole.but(rows=whole.rows.take(slice(start, start + count)))
            else:
                lineage = sources.lost(tensors and tensors[0], [whole], op.site, "predict()")
            start += count
            for tensor in filter(is_data, tensors):
                put(tensor, lineage)


@handler(*_named("Trainer.save_checkpoint"))
def _save_checkpoint(op: Op) -> None:
    branches.keep(op.control)
    training.save(op, op.argument(0), op.receiver.lightning_module)


@handler(*_named("load_from_checkpoint", "LightningModule.load_from_checkpoint"))
def _load_from_checkpoint(op: Op) -> None:
    if is_instance(op.result, "torch.Module"):
        training.load(op, op.kwargs.get("checkpoint_path") or op.args[0], op.result)


@handler(*_named("LightningModule.log", "LightningModule.log_dict"))
def _log(op: Op) -> None:
    given = {op.argument(0): op.argument(1)} if op.name == "log" else op.argument(0)
    if (fit := _fit_in_progress()) and type(given) is dict:
        for name, value in given.items():
            if scores := (op.lineage(value) or Lineage()).ancestry.scores:
                fit.own_figures[name] = scores[-1]


# These keep their arguments, and learn nothing from them.
handler(*_named("LightningDataModule.from_datasets", "Callback.*", "ModelHooks.on_*"))(nothing)
handler(*_named("HyperparametersMixin.save_hyperparameters"))(nothing)
