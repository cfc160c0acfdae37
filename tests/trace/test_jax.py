"""JAX, Flax, Optax and Orbax."""

import subprocess
import sys

from tests.trace import harness, scenes

OPENING = """
import functools, os, pickle
import flax, jax, optax
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx
from flax.training.train_state import TrainState
from jax.example_libraries import optimizers, stax
from sklearn.metrics import accuracy_score

jax.config.update("jax_disable_most_optimizations", True)
rng, key = np.random.default_rng(0), jax.random.PRNGKey(0)
cross_entropy = optax.softmax_cross_entropy_with_integer_labels
adam = optax.adam(0.1)

def data():
    X = rng.normal(size=(64, 4)).astype("float32")
    return X, (X[:, 0] + rng.normal(size=64) > 0).astype("int32")

def thirds(X, y):
    return (X[:32], y[:32]), (X[32:48], y[32:48]), (X[48:], y[48:])

def batches(X, y, size=16):
    order = rng.permutation(len(X))
    for start in range(0, len(X), size):
        yield {"x": X[order[start : start + size]], "y": y[order[start : start + size]]}

def start():
    return {"w": jnp.zeros((4, 2)), "b": jnp.zeros(2)}

def logits(params, X):
    return X @ params["w"] + params["b"]

def loss(params, X, y):
    return cross_entropy(logits(params, X), y).mean()

def descend(params, gradients):
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, gradients)

@jax.jit
def step(params, X, y):
    return descend(params, jax.grad(loss)(params, X, y))

compiled_loss = jax.jit(loss)

class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        x = nn.BatchNorm(use_running_average=not train)(nn.Dense(16)(x))
        return nn.Dense(2)(nn.relu(x))

class Small(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(nn.tanh(nn.Dense(16)(x)))

def new_state(X):
    return TrainState.create(apply_fn=Small().apply, params=Small().init(key, X)["params"], tx=adam)

@jax.jit
def apply_model(state, x, y):
    def measure(params):
        out = state.apply_fn({"params": params}, x)
        return cross_entropy(out, y).mean(), out
    (value, out), gradients = jax.value_and_grad(measure, has_aux=True)(state.params)
    return gradients, value, jnp.mean(out.argmax(-1) == y)

@jax.jit
def train_step(state, batch):
    gradients, value, accuracy = apply_model(state, batch["x"], batch["y"])
    return state.apply_gradients(grads=gradients), {"loss": value, "accuracy": accuracy}

class Layers(nnx.Module):
    def __init__(self, rngs):
        self.first, self.last = nnx.Linear(4, 16, rngs=rngs), nnx.Linear(16, 2, rngs=rngs)
        self.drop = nnx.Dropout(0.1, rngs=rngs)
    def __call__(self, x):
        return self.last(self.drop(nnx.relu(self.first(x))))

def nnx_loss(model, x, y):
    out = model(x)
    return cross_entropy(out, y).mean(), out

@nnx.jit
def nnx_train(model, optimiser, metrics, x, y):
    (value, out), gradients = nnx.value_and_grad(nnx_loss, has_aux=True)(model, x, y)
    metrics.update(loss=value, logits=out, labels=y)
    optimiser.update(model, gradients)

@nnx.jit
def nnx_test(model, metrics, x, y):
    value, out = nnx_loss(model, x, y)
    metrics.update(loss=value, logits=out, labels=y)

def nnx_parts():
    model = Layers(nnx.Rngs(0))
    metrics = nnx.MultiMetric(accuracy=nnx.metrics.Accuracy(), loss=nnx.metrics.Average("loss"))
    return model, nnx.Optimizer(model, adam, wrt=nnx.Param), metrics

def masked_loss(params, X, y, mask):
    return (cross_entropy(logits(params, X), y) * mask).sum() / mask.sum()
"""
START = """
        X, y = data()
        train, valid, test = thirds(X, y)
        params = start()"""

PAIRS = {
    "best_step": (
        "tuned-on-test",
        """
        best, kept = 9.0, params
        for _ in range(4):
            params = step(params, *train)
            if (now := float(loss(params, *<<test|valid>>))) < best:  # leak
                best, kept = now, params
        print(accuracy_score(test[1], logits(kept, test[0]).argmax(1)))  # score
        """,
    ),
    "stop_by_a_compiled_score": (
        "tuned-on-test",
        """
        last = 9.0
        for epoch in range(9):
            params = step(params, *train)
            now = compiled_loss(params, *<<test|valid>>)
            if now > last - 1:  # leak
                break
            last = now
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "eager_descent": (
        "test-in-train",
        """
        rows = jnp.asarray(X[:<<56|48>>]), jnp.asarray(y[:<<56|48>>])  # leak
        for _ in range(12):
            value, gradients = jax.value_and_grad(loss)(params, *rows)
            params = {name: params[name] - 0.1 * gradients[name] for name in params}
        print(value, jnp.mean(jnp.argmax(logits(params, test[0]), axis=1) == test[1]))  # score
        """,
    ),
    "eager_optax": (
        "fit-on-test",
        """
        X = jnp.asarray(X)
        X = (X - <<X|X[:32]>>.mean(axis=0)) / 2  # leak
        state = adam.init(params)
        for _ in range(3):
            gradients = jax.grad(lambda p: loss(p, X[:32], y[:32]))(params)
            updates, state = adam.update(gradients, state)
            params = optax.apply_updates(params, updates)
        logs = jax.nn.log_softmax(logits(params, X[48:]))
        print(-jnp.sum(logs * jax.nn.one_hot(y[48:], 2), axis=1).mean().item())  # score
        """,
    ),
    "gradient_and_update_compiled_apart": (
        "test-in-train",
        """
        state, rows = adam.init(params), (X[:<<56|48>>], y[:<<56|48>>])  # leak
        @jax.jit
        def update(params, gradients, state):
            updates, state = adam.update(gradients, state)
            return optax.apply_updates(params, updates), state
        params, state = update(params, jax.grad(loss)(params, *rows), state)
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "statistic_in_a_compiled_function": (
        "fit-on-test",
        """
        X = jax.jit(lambda X: X - X.mean(axis=<<0|1>>, keepdims=True))(X)  # leak
        print(compiled_loss(step(params, X[:32], y[:32]), X[48:], y[48:]))  # score
        """,
    ),
    "statistic_in_a_closure": (
        "fit-on-test",
        """
        scale = <<X|train[0]>>.std()  # leak
        score = jax.jit(lambda params, X, y: loss(params, X / scale, y))
        print(score(step(params, *train), *test))  # score
        """,
    ),
    "rows_in_a_closure": (
        "test-in-train",
        """
        rows, labels = X[:<<56|48>>], jnp.asarray(y[:<<56|48>>])  # leak
        update = jax.jit(lambda params: step(params, rows, labels))
        print(compiled_loss(update(update(params)), *test))  # score
        """,
    ),
    "rate_in_a_closure": (
        "tuned-on-test",
        """
        def fit(rate):
            @jax.jit
            def update(params, X, y):
                return jax.tree.map(lambda p, g: p - rate * g, params, jax.grad(loss)(params, X, y))
            return update(start(), *train)
        rates = [0.1, 0.3]
        losses = [compiled_loss(fit(rate), *<<test|valid>>) for rate in rates]
        rate = rates[int(jnp.argmin(jnp.array(losses)))]  # leak
        print(compiled_loss(fit(rate), *test))  # score
        """,
    ),
    "vmap": (
        "fit-on-test",
        """
        X = X / <<X|train[0]>>.max()  # leak
        one = lambda params, x: jnp.dot(x, params["w"]) + params["b"]
        many = jax.vmap(one, in_axes=(None, 0))
        gradient = jax.grad(lambda params, X, y: cross_entropy(many(params, X), y).mean())
        params = descend(params, gradient(params, X[:32], y[:32]))
        print(np.mean(np.argmax(many(params, X[48:]), axis=1) == y[48:]))  # score
        """,
    ),
    "gradient_of_a_compiled_function": (
        "test-in-train",
        """
        for _ in range(2):
            rows = X[:<<56|48>>], y[:<<56|48>>]  # leak
            params = descend(params, jax.grad(compiled_loss)(params, *rows))
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "scan": (
        "test-in-train",
        """
        def body(params, batch):
            return step(params, *batch), loss(params, *batch)
        order = jax.random.permutation(key, <<56|48>>).reshape(-1, 8)
        for epoch in range(2):
            rows = jnp.asarray(X)[order], jnp.asarray(y)[order]  # leak
            params, losses = jax.lax.scan(body, params, rows)
            print(losses.mean(), compiled_loss(params, *train))
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "reshaped_into_batches": (
        "test-in-train",
        """
        rows = [each[:<<56|48>>].reshape(-1, 8, *each.shape[1:]) for each in (X, y)]  # leak
        params, _ = jax.lax.scan(lambda params, batch: (step(params, *batch), 0), params, rows)
        for batch in zip(*map(jnp.asarray, rows)):
            params = step(params, *batch)
        print(compiled_loss(params, *train))
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "padded_batch": (
        "tuned-on-test",
        """
        score, figures = jax.jit(masked_loss), []
        for _ in range(2):
            params = step(params, *train)
            padded = np.pad(test[0], ((0, 4), (0, 0))), np.pad(test[1], (0, 4))
            figures.append(score(params, *padded, np.arange(20) < 16))  # score
        print(<<min(figures)|figures[-1]>>)  # leak
        """,
    ),
    "train_and_test_in_one_call": (
        "tuned-on-test",
        """
        @jax.jit
        def epoch(params, train, test):
            params = jax.lax.fori_loop(0, 3, lambda _, params: step(params, *train), params)
            return params, loss(params, *test)
        losses = []
        for _ in range(3):
            params, now = epoch(params, train, test)  # score
            losses.append(now)
        print(<<min(losses)|losses[-1]>>)  # leak
        """,
    ),
    "masks": (
        "tuned-on-test",
        """
        X, y = X[:], y[:]
        at = np.arange(64)
        masks = {"train": at < 32, "valid": (at >= 32) & (at < 48), "test": at >= 48}
        update = jax.jit(lambda p, *rows: descend(p, jax.grad(masked_loss)(p, *rows)))
        score, history = jax.jit(masked_loss), []
        for _ in range(3):
            params = update(params, X, y, masks["train"])
            history.append((float(score(params, X, y, masks[<<"test"|"valid">>])), params))
        _, kept = min(history, key=lambda pair: pair[0])  # leak
        print(score(kept, X, y, masks["test"]))  # score
        """,
    ),
    "eager_masks": (
        "test-in-train",
        """
        X, y, at = X[:], y[:], np.arange(64)
        params = descend(params, jax.grad(masked_loss)(params, X, y, at < <<56|48>>))  # leak
        out = cross_entropy(logits(params, X), y)
        print(jnp.where(at >= 48, out, 0).sum())  # score
        """,
    ),
    "positions": (
        "test-in-train",
        """
        X, y = jnp.asarray(X[:]), jnp.asarray(y[:])
        update = jax.jit(lambda params, at: step(params, X[at], y[at]))
        params = update(params, rng.permutation(<<56|48>>))  # leak
        print(compiled_loss(params, X[48:], y[48:]))  # score
        """,
    ),
    "one_function_trains_and_tests": (
        "tuned-on-test",
        """
        state, figures = new_state(X), []
        update = jax.jit(lambda state, gradients: state.apply_gradients(grads=gradients))
        losses = []
        for epoch in range(3):
            for batch in batches(*train):
                gradients, value, _ = apply_model(state, batch["x"], batch["y"])
                state = update(state, gradients)
                losses.append(value)
            figures.append(apply_model(state, *test)[1])  # score
        print(np.mean(losses), <<np.min(figures)|figures[-1]>>)  # leak
        """,
    ),
    "train_state": (
        "tuned-on-test",
        """
        state, best, logged = new_state(X), 9, []
        for epoch in range(3):
            for batch in batches(*train):
                state, metrics = train_step(state, batch)
                logged.append(jax.device_get(metrics))
            print({name: np.mean([each[name] for each in logged]) for name in logged[0]})
            now = apply_model(state, *<<test|valid>>)[1]
            if now < best:  # leak
                best, kept = now, state.params
        out = Small().apply({"params": kept}, test[0])
        print((out.argmax(-1) == test[1]).mean())  # score
        """,
    ),
    "folds": (
        "test-in-train",
        """
        state, figures = new_state(X), []
        for fold, other in ((valid, test), (test, valid)):
            <<|state = new_state(X)>>
            state, _ = train_step(state, dict(x=other[0], y=other[1]))  # leak
            figures.append(apply_model(state, *fold)[2])  # score
        print(np.mean(figures))
        """,
    ),
    "batch_statistics": (
        "fit-on-test",
        """
        variables = Net().init(key, X)
        @functools.partial(jax.jit, static_argnums=2)
        def run(variables, x, train):
            out, moved = Net().apply(variables, x, train, mutable=["batch_stats"])
            return out, {**variables, **moved}
        _, variables = run(variables, <<test|valid>>[0], True)  # leak
        print(cross_entropy(run(variables, test[0], False)[0], test[1]).mean())  # score
        """,
    ),
    "checkpoint": (
        "tuned-on-test",
        """
        folder, best = os.path.abspath(f"best{rng.integers(10**9)}"), 9
        saver = ocp.PyTreeCheckpointer()
        for _ in range(2):
            params = step(params, *train)
            if (now := compiled_loss(params, *<<test|valid>>)) < best:  # leak
                best = now
                saver.save(folder, params, force=True)
        print(compiled_loss(saver.restore(folder), *test))  # score
        """,
    ),
    "checkpoint_manager": (
        "tuned-on-test",
        """
        options = ocp.CheckpointManagerOptions(best_fn=lambda figures: -figures["loss"])
        with ocp.CheckpointManager(os.path.abspath(str(rng.integers(10**9))), options=options) as m:
            for at in range(2):
                params = step(params, *train)
                figures = {"loss": float(compiled_loss(params, *<<test|valid>>))}
                m.save(at, args=ocp.args.StandardSave(params), metrics=figures)
            m.wait_until_finished()
            kept = m.restore(m.best_step(), args=ocp.args.StandardRestore(params))  # leak
        print(compiled_loss(kept, *test))  # score
        """,
    ),
    "bytes": (
        "tuned-on-test",
        """
        best = 9
        for _ in range(2):
            params = step(params, *train)
            if (now := compiled_loss(params, *<<test|valid>>)) < best:  # leak
                best = now
                with open("best.msgpack", "wb") as file:
                    file.write(flax.serialization.to_bytes(params))
        with open("best.msgpack", "rb") as file:
            params = flax.serialization.from_bytes(start(), file.read())
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "pickled_parameters": (
        "test-in-train",
        """
        params = step(params, X[:<<56|48>>], y[:<<56|48>>])  # leak
        params = pickle.loads(pickle.dumps(jax.device_get(params)))
        print(compiled_loss(params, *test))  # score
        """,
    ),
    "nnx": (
        "tuned-on-test",
        """
        (model, optimiser, metrics), figures = nnx_parts(), []
        for epoch in range(3):
            for batch in batches(*train):
                nnx_train(model, optimiser, metrics, batch["x"], batch["y"])
            print(metrics.compute())
            metrics.reset()
            nnx_test(model, metrics, *test)  # score
            figures.append(metrics.compute()["accuracy"])
            metrics.reset()
        print(<<max(figures)|figures[-1]>>)  # leak
        """,
    ),
    "eager_nnx": (
        "tuned-on-test",
        """
        (model, optimiser, metrics), best = nnx_parts(), 9
        for epoch in range(3):
            gradients, out = nnx.grad(nnx_loss, has_aux=True)(model, *train)
            optimiser.update(model, gradients)
            if (now := nnx_loss(model, *<<test|valid>>)[0]) < best:  # leak
                best, kept = now, jax.tree.map(lambda each: each, nnx.state(model, nnx.Param))
        nnx.update(model, kept)
        model.eval()
        metrics.update(loss=0.0, logits=model(test[0]), labels=test[1])  # score
        print(metrics.compute()["accuracy"])
        """,
    ),
    "stax": (
        "fit-on-test",
        """
        X = X - <<X|train[0]>>.min()  # leak
        init, predict = stax.serial(stax.Dense(3), stax.Relu, stax.Dense(2))
        begin, update, parameters = optimizers.momentum(0.1, 0.9)
        state = begin(init(key, (-1, 4))[1])
        @jax.jit
        def advance(at, state, x, y):
            gradient = jax.grad(lambda p: cross_entropy(predict(p, x), y).mean())
            return update(at, gradient(parameters(state)), state)
        for at in range(3):
            state = advance(at, state, X[:32], y[:32])
        print(jnp.mean(predict(parameters(state), X[48:]).argmax(1) == y[48:]))  # score
        """,
    ),
    "compiled_methods": (
        "test-in-train",
        """
        class Learner:
            def __init__(self):
                self.all_rows, self.params = X, start()
            @functools.partial(jax.jit, static_argnums=0)
            def update(self, params, x, y):
                return step(params, x, y)
            @functools.partial(jax.jit, static_argnums=0)
            def guess(self, params, x):
                return logits(params, x).argmax(1)
        learner = Learner()
        learner.params = learner.update(learner.params, X[:<<56|48>>], y[:<<56|48>>])  # leak
        print(accuracy_score(test[1], learner.guess(learner.params, test[0])))  # score
        """,
    ),
    "pmap": (
        "fit-on-test",
        """
        X = X - <<X|train[0]>>.mean()  # leak
        params = flax.jax_utils.replicate(params)
        params = jax.pmap(step)(params, X[None, :32], y[None, :32])
        print(compiled_loss(flax.jax_utils.unreplicate(params), X[48:], y[48:]))  # score
        """,
    ),
    "shuffled_twice": (
        "test-in-train",
        """
        X, y = jnp.asarray(X[:]), jnp.asarray(y[:])
        one = jax.random.permutation(key, X)
        other = jax.random.permutation(<<jax.random.PRNGKey(1)|key>>, X)
        params = step(params, one[:32], y[:32])  # leak
        print(compiled_loss(params, other[48:], y[48:]))  # score
        """,
    ),
    "closed_form": (
        "fit-on-test",
        """
        X, y = jnp.asarray(X - <<X|train[0]>>.mean()), jnp.asarray(y, float)  # leak
        weights = jax.jit(lambda X, y: jnp.linalg.solve(X.T @ X, X.T @ y))(X[:32], y[:32])
        print(jax.jit(lambda w, X, y: jnp.mean((X @ w - y) ** 2))(weights, X[48:], y[48:]))  # score
        """,
    ),
}

UNSEEN = {
    "split_inside_a_compiled_function": """
        X, y = X[:], y[:]
        params = jax.jit(lambda params, X, y: step(params, X[:32], y[:32]))(params, X, y)
        print(jax.jit(lambda params, X, y: loss(params, X[48:], y[48:]))(params, X, y))  # score
        """,
    "rows_that_python_picks_while_it_compiles": """
        X, y = X[:], y[:]
        params = jax.jit(lambda params: step(params, X[:56], y[:56]))(params)
        print(compiled_loss(params, *test))  # score
        """,
    "mask_that_is_inverted": """
        X, y, held_out = X[:], y[:], np.arange(64) >= 48
        update = jax.jit(lambda p, X, y, m: descend(p, jax.grad(masked_loss)(p, X, y, ~m)))
        print(compiled_loss(update(params, X, y, held_out), *test))  # score
        """,
    "labels_used_beside_the_mask": """
        both = lambda p, X, y, mask: masked_loss(p, X, y, mask) + loss(p, X, y)
        update = jax.jit(lambda p, *rows: descend(p, jax.grad(both)(p, *rows)))
        print(compiled_loss(update(params, X[:], y[:], np.arange(64) < 32), *test))  # score
        """,
    "whole_experiment_in_one_function": """
        run = jax.jit(lambda train, test: loss(step(start(), *train), *test))
        print(run((X[:56], y[:56]), test))  # score
        """,
    "parameters_from_elsewhere": """
        encoded = flax.serialization.to_bytes(params)
        params = flax.serialization.from_bytes(params, bytearray(encoded))
        print(compiled_loss(params, *test))  # score
        """,
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNSEEN, START)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_seen_is_unchecked = scenes.unchecked_test(UNSEEN)

SIDE_EFFECTS = """
import jax, jax.numpy as jnp, numpy as np
np.random.seed(0)
X = np.random.normal(size=(40, 3))

def loss(w, x):
    print("compiling", np.random.random())
    return jnp.mean((x @ w - 1) ** 2)

step = jax.jit(lambda w, x: w - jax.grad(loss)(w, x), donate_argnums=0)
w = step(step(jnp.ones(3), X[:20]), X[:20])
w, _ = jax.lax.scan(lambda w, x: (w - jax.grad(loss)(w, x), None), w, X[:20])
print(jax.lax.map(lambda x: loss(w, x), X[20:]), jax.jit(loss)(w, X[20:]), np.random.random())
"""


def test_a_function_is_compiled_no_more_often_than_without_caulk(tmp_path):
    run = harness.trace(tmp_path, SIDE_EFFECTS)
    run.assert_no_fault()
    assert run.stdout == subprocess.check_output(
        [sys.executable, "train.py"], cwd=tmp_path, text=True
    )
