"""JAX, TensorFlow and Keras as papers use them, with a choice on test or on validation rows."""

import pytest

from tests.trace import scenes, test_paper_protocols

pytestmark = pytest.mark.heavy

OPENING = """
import collections, functools, itertools, os, typing
os.environ["KERAS_BACKEND"] = "tensorflow"
import flax.linen as nn, jax, jax.numpy as jnp, numpy as np, optax, tensorflow as tf
from flax.training import common_utils, train_state
from sklearn import metrics
from tensorflow import keras
SEEDS = iter(range(1000))

class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        x = nn.BatchNorm(use_running_average=not train)(nn.Dense(4)(x))
        return nn.Dense(3)(nn.Dropout(0.1, deterministic=not train)(x))

def entropy(logits, labels):
    return -jnp.mean(jnp.sum(jax.nn.one_hot(labels, 3) * jax.nn.log_softmax(logits), axis=-1))
"""
START = """
rng, key = np.random.default_rng(seed := next(SEEDS)), jax.random.PRNGKey(0)
TRAIN, VAL, TEST = slice(0, 60), slice(60, 90), slice(90, 120)
X, y = rng.normal(size=(120, 6)).astype("float32"), rng.integers(3, size=120)
"""
EPOCHS = test_paper_protocols.EPOCHS.replace("with torch.no_grad():", "if True:")
PROTOCOLS = {
    "a state with batch statistics, and figures that are stacked": """
class State(train_state.TrainState):
    statistics: typing.Any
start = Net().init(key, jnp.ones((2, 6)))
state = [State.create(apply_fn=Net().apply, params=start["params"], statistics=start["batch_stats"], tx=optax.adam(0.1))]
@jax.jit
def step(state, batch, key):
    def loss(params):
        variables = {"params": params, "batch_stats": state.statistics}
        logits, new = state.apply_fn(variables, batch["x"], True, rngs={"dropout": key}, mutable=["batch_stats"])
        return entropy(logits, batch["y"]), new
    (value, new), grads = jax.value_and_grad(loss, has_aux=True)(state.params)
    return state.apply_gradients(grads=grads, statistics=new["batch_stats"]), value
@functools.partial(jax.jit, static_argnums=2)
def measure(state, batch, classes):
    logits = state.apply_fn({"params": state.params, "batch_stats": state.statistics}, batch["x"])
    return {"loss": entropy(logits, batch["y"]), "acc": jnp.mean(jnp.argmax(logits, -1) == batch["y"])}
def batches(part):
    for at in range(part.start, part.stop, 15):
        yield {"x": X[at : at + 15], "y": y[at : at + 15]}
def train():
    for batch in batches(TRAIN):
        state[0], _ = step(state[0], batch, key)
def evaluate(part):
    found = common_utils.stack_forest(jax.device_get([measure(state[0], b, 3) for b in batches(part)]))
    return jax.tree_util.tree_map(lambda each: each.mean().item(), found)["acc"]
""",
    "a step for each device": """
from flax import jax_utils
layer, optimiser = nn.Dense(3), optax.sgd(0.3)
params = layer.init(key, jnp.ones((2, 6)))
state = [jax_utils.replicate((params, optimiser.init(params)))]
@functools.partial(jax.pmap, axis_name="batch")
def step(state, x, labels):
    grads = jax.lax.pmean(jax.grad(lambda p: entropy(layer.apply(p, x), labels))(state[0]), "batch")
    updates, memory = optimiser.update(grads, state[1])
    return optax.apply_updates(state[0], updates), memory
@functools.partial(jax.pmap, axis_name="batch")
def right(state, x, labels):
    return jax.lax.psum((layer.apply(state[0], x).argmax(-1) == labels).sum(), "batch")
def train():
    state[0] = step(state[0], *common_utils.shard((X[TRAIN], y[TRAIN])))
def evaluate(part):
    return float(right(state[0], *common_utils.shard((X[part], y[part])))[0]) / 30
""",
    "a function of one sample, mapped over the batch": """
from jax.example_libraries import optimizers
begin, update, params_of = optimizers.adam(0.1)
state, count = [begin([(jax.random.normal(key, (3, 6)), jnp.zeros(3))])], itertools.count()
def one(params, x):
    (weights, bias), = params
    return jnp.dot(weights, x) + bias
many = jax.vmap(one, in_axes=(None, 0))
@jax.jit
def step(at, state, batch):
    return update(at, jax.grad(lambda p: entropy(many(p, batch[0]), batch[1]))(params_of(state)), state)
def train():
    for rows in rng.permutation(60).reshape(3, 20):
        state[0] = step(next(count), state[0], (X[rows], y[rows]))
def evaluate(part):
    found = np.concatenate([np.array(many(params_of(state[0]), x)) for x in np.split(X[part], 2)])
    return metrics.accuracy_score(y[part], found.argmax(1))
""",
    "a loss for each sample, mapped over the batch": """
layer, optimiser = nn.Dense(3), optax.sgd(0.3)
params = [layer.init(key, jnp.ones(6))]
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def losses(params, x, label):
    return -jax.nn.log_softmax(layer.apply(params, x))[label]
@jax.jit
def step(params, x, labels):
    grads = jax.grad(lambda p: losses(p, x, labels).mean())(params)
    return jax.tree.map(lambda p, g: p - 0.3 * g, params, grads)
def train():
    params[0] = step(params[0], jnp.array(X[TRAIN]), jnp.array(y[TRAIN]))
def evaluate(part):
    total = 0.0
    total += jax.jit(losses)(params[0], jnp.array(X[part]), jnp.array(y[part])).sum()
    return -total / 30
""",
    "a tape, and running means of Keras": """
net, optimiser = keras.Sequential([keras.layers.Dense(3)]), keras.optimizers.SGD(0.3)
right = keras.metrics.SparseCategoricalAccuracy()
sets = {p.start: tf.data.Dataset.from_tensor_slices((X[p], y[p])).shuffle(9).batch(15) for p in (TRAIN, VAL, TEST)}
@tf.function
def step(x, labels):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, net(x, training=True)))
    optimiser.apply_gradients(zip(tape.gradient(loss, net.trainable_variables), net.trainable_variables))
@tf.function
def measure(x, labels):
    right(labels, net(x, training=False))
def train():
    for x, labels in sets[0]:
        step(x, labels)
def evaluate(part):
    right.reset_state()
    for x, labels in sets[part.start]:
        measure(x, labels)
    return right.result().numpy()
""",
    "two inputs, one epoch at a time": """
left, other = keras.Input((3,)), keras.Input((3,))
net = keras.Model([left, other], keras.layers.Dense(1)(keras.layers.concatenate([left, other])))
net.compile("sgd", "mse")
def train():
    for at in range(0, 60, 20):
        net.train_on_batch([X[at : at + 20, :3], X[at : at + 20, 3:]], y[at : at + 20])
def evaluate(part):
    found = net.predict([X[part, :3], X[part, 3:]], verbose=0).squeeze()
    return np.corrcoef(found, y[part])[0, 1]
""",
}
PAIRS = {name: ("tuned-on-test", source + EPOCHS) for name, source in PROTOCOLS.items()}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS), START)
test_the_epoch_may_be_chosen_on_validation_rows_only = scenes.pair_test(PAIRS)
