"""How `--quick` shortens the training that a library runs in one call.

The description of such a call takes its rows from the arguments, so they all still count.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from caulk.flow.calls import Call, Callee, CallTable, is_instance
from caulk.flow.kinds import is_data

NAMES = ("fit", "train", "cv")
_EPOCHS, _STEPS, _ROUNDS = 3, 2, 20


class Short:
    """Changes to one call, and to objects for as long as it runs."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.arguments: dict[str, Any] = {}
        self.attributes: list[tuple[Any, str, Any]] = []
        self.after: Callable[[Any], object] = id

    def set(self, owner: Any, **values: Any) -> None:
        self.attributes += [(owner, k, value) for k, value in values.items() if hasattr(owner, k)]

    def run(self, thunk: Any) -> Any:
        """`thunk` is the call as it was written."""
        if self.arguments and thunk.func is self.call.function:
            names = list(inspect.signature(thunk.func).parameters)[: len(thunk.args)]
            args = [*map(self.arguments.get, names, thunk.args), *thunk.args[len(names) :]]
            named = {name: value for name, value in self.arguments.items() if name not in names}
            thunk = functools.partial(thunk.func, *args, **{**thunk.keywords, **named})
        with contextlib.ExitStack() as undo:
            for owner, name, value in self.attributes:
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            result = thunk()
        self.after(result)
        return result


_PLANS: CallTable[Callable[[Call, Short], bool]] = CallTable("caulk.libraries")


def plan(callee: Callee, call: Call) -> Short | None:
    fill, short = _PLANS.find(callee), Short(call)
    return short if fill and fill(call, short) else None


def has_other_ranks() -> bool:
    """Ranks must take the same steps, and each would decide on its own which to leave out."""
    library = sys.modules.get("torch.distributed")
    if not (library and library.is_available() and library.is_initialized()):
        return False
    return bool(library.get_world_size() > 1)


def _pad(length: int, log: Any) -> None:
    """Scripts plot a history against `range(epochs)`. The last figure stays the last."""
    for values in log.history.values():
        values[1:1] = values[:1] * (length - len(values))


@_PLANS.register("keras.Model.fit")
def _keras(call: Call, short: Short) -> bool:
    data, first = call.argument("x"), call.argument("initial_epoch", 0)
    epochs, given = call.argument("epochs", 1) - first, call.argument("callbacks")
    members = (
        data.values() if type(data) is dict else data if type(data) in (list, tuple) else [data]
    )
    if all(map(is_data, members)):
        rows = len(next(iter(members))) * (1 - call.argument("validation_split", 0))
        if rows > _STEPS * (call.argument("batch_size") or 32):
            short.arguments["steps_per_epoch"] = _STEPS
    elif call.argument("steps_per_epoch"):
        # Each epoch may go on where the last one stopped, with other rows.
        return False
    if epochs > _EPOCHS:
        short.arguments |= {"epochs": first + _EPOCHS, "validation_freq": 1}
        short.after = functools.partial(_pad, epochs)
    for callback in given if type(given) in (list, tuple) else ():
        short.set(callback, start_from_epoch=0)
        if is_instance(callback, "keras.ModelCheckpoint"):
            short.set(callback, initial_value_threshold=None, best=None)
            if callback.save_freq != "epoch":
                short.set(callback, save_freq=1)
    return bool(short.arguments)


@_PLANS.register("lightning.Trainer.fit", "pytorch_lightning.Trainer.fit")
def _lightning(call: Call, short: Short) -> bool:
    trainer, loop = call.receiver, call.receiver.fit_loop
    is_resumed = call.argument("ckpt_path") is not None
    if trainer.reload_dataloaders_every_n_epochs or trainer.fast_dev_run or is_resumed:
        return False
    steps, limit = _STEPS * trainer.accumulate_grad_batches, trainer.limit_train_batches
    if type(limit) is float or limit > steps:
        short.set(trainer, limit_train_batches=steps)
    short.set(trainer, val_check_interval=1.0, check_val_every_n_epoch=1)
    short.set(loop, min_epochs=0)
    short.set(loop.epoch_loop, min_steps=None)
    last = trainer.current_epoch + _EPOCHS
    if not 0 <= (loop.max_epochs or -1) <= last:
        short.set(loop, max_epochs=last)
    for callback in trainer.checkpoint_callbacks:
        short.set(callback, _every_n_epochs=1, _every_n_train_steps=0, _train_time_interval=None)
    return True


@_PLANS.register("transformers.Trainer.train")
def _transformers(call: Call, short: Short) -> bool:
    args = call.receiver.args
    if call.argument("resume_from_checkpoint") or 0 < args.max_steps <= _EPOCHS:
        return False
    short.set(args, max_steps=_EPOCHS, eval_delay=0)
    for name in ("eval", "save", "logging"):
        if (strategy := getattr(args, f"{name}_strategy", "no")) in ("steps", "epoch"):
            short.set(args, **{f"{name}_strategy": type(strategy)("steps"), f"{name}_steps": 1})
    return True


def _is_long(rounds: Any) -> bool:
    return type(rounds) is int and rounds > _ROUNDS


def _has_own_callbacks(call: Call, settings: Mapping[str, Any]) -> bool:
    """One of the user's may stop the training at any round."""
    given = call.argument("callbacks") or settings.get("callbacks") or ()
    roots = (str(getattr(each, "__module__", "")).partition(".")[0] for each in given)
    return any(root not in ("xgboost", "lightgbm") for root in roots)


@_PLANS.register("xgboost.training.train", "xgboost.training.cv")
@_PLANS.register("lightgbm.engine.train", "lightgbm.engine.cv")
def _rounds(call: Call, short: Short) -> bool:
    short.arguments["num_boost_round"] = _ROUNDS
    return _is_long(call.argument("num_boost_round")) and not _has_own_callbacks(call, {})


@_PLANS.register("xgboost.XGBModel.fit", "lightgbm.LGBMModel.fit")
def _estimators(call: Call, short: Short) -> bool:
    settings = vars(call.receiver)
    short.set(call.receiver, n_estimators=_ROUNDS)
    return _is_long(settings.get("n_estimators")) and not _has_own_callbacks(call, settings)


@_PLANS.register("catboost.CatBoost.fit")
def _catboost(call: Call, short: Short) -> bool:
    settings = call.receiver._init_params
    names = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    name = next((each for each in names if each in settings), names[0])
    short.set(call.receiver, _init_params={**settings, name: _ROUNDS})
    return _is_long(settings.get(name, 1000)) and not _has_own_callbacks(call, {})
