"""TensorFlow: its own training loops, `tf.data`, and Keras on that back end."""

import pytest

from tests.trace import scenes

OPENING = """
import os
os.environ["KERAS_BACKEND"] = "tensorflow"
import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers
from PIL import Image
from sklearn.metrics import accuracy_score

rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)
slices = tf.data.Dataset.from_tensor_slices
cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

def data():
    X = rng.normal(size=(64, 4)).astype("float32")
    return X, (X[:, 0] + rng.normal(size=64) > 0).astype("int64")

def thirds(X, y):
    return (X[:32], y[:32]), (X[32:48], y[32:48]), (X[48:], y[48:])

def build(*first, shape=(4,)):
    model = keras.Sequential([keras.Input(shape), *first, layers.Dense(2)])
    model.compile("sgd", cross_entropy, run_eagerly=True)
    return model

def step(model, optimiser, x, y):
    with tf.GradientTape() as tape:
        loss = cross_entropy(y, model(x, training=True))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimiser.apply_gradients(zip(gradients, model.trainable_variables))
    return loss

def batches(X, y):
    while True:
        for start in range(0, len(X), 8):
            yield X[start : start + 8], y[start : start + 8]

class Batches(keras.utils.Sequence):
    def __init__(self, tables, names):
        super().__init__()
        self.tables, self.names = tables, names
    def __len__(self):
        return len(self.names) // 8
    def __getitem__(self, at):
        rows = [int(name) for name in self.names[8 * at : 8 * at + 8]]
        return np.stack([self.tables["x"][row] for row in rows]), self.tables["y"][rows]

def pictures():
    folder = f"pictures{rng.integers(10**9)}"
    for at in range(20):
        os.makedirs(f"{folder}/{at % 2}", exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (2, 2), "uint8")).save(f"{folder}/{at % 2}/{at}.png")
    return folder
"""
START = """
        X, y = data()
        train, valid, test = thirds(X, y)
        model, optimiser = build(), keras.optimizers.SGD(0.1)"""

PAIRS = {
    "tape_and_best_weights": (
        "tuned-on-test",
        """
        best, losses = 9, []
        for epoch in range(3):
            for x, labels in slices(train).shuffle(32).batch(8):
                losses.append(step(model, optimiser, x, labels))
            print(np.mean(losses))
            rows = <<test|valid>>
            if (now := cross_entropy(rows[1], model(rows[0]))) < best:  # leak
                best, kept = now, model.get_weights()
        model.set_weights(kept)
        model.evaluate(*test)  # score
        """,
    ),
    "bare_variables": (
        "fit-on-test",
        """
        X, y = tf.constant(X), tf.constant(y)
        X = X - tf.reduce_mean(<<X|X[:32]>>, axis=0)  # leak
        w, b = tf.Variable(tf.random.normal((4, 2))), tf.Variable(tf.zeros(2))
        for _ in range(3):
            with tf.GradientTape() as tape:
                out = tf.matmul(X[:32], w) + b
                each = tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(y[:32], 2), out)
                loss = tf.reduce_mean(each) + tf.nn.l2_loss(w)
            dw, db = tape.gradient(loss, [w, b])
            w.assign_sub(0.1 * dw)
            b.assign(b - 0.1 * db)
        right = tf.equal(tf.argmax(tf.nn.softmax(X[48:] @ w + b), 1), y[48:])
        print(loss.numpy(), tf.reduce_mean(tf.cast(right, tf.float32)).numpy())  # score
        """,
    ),
    "moments": (
        "fit-on-test",
        """
        mean, variance = tf.nn.moments(tf.constant(<<X|train[0]>>), axes=[0])  # leak
        step(model, optimiser, (train[0] - mean) / variance, train[1])
        print(accuracy_score(test[1], np.argmax(model((test[0] - mean) / variance), 1)))  # score
        """,
    ),
    "functions_and_metrics": (
        "tuned-on-test",
        """
        fitted, tested = keras.metrics.Mean(), keras.metrics.SparseCategoricalAccuracy()
        optimiser = keras.optimizers.Adam()
        @tf.function
        def train_step(x, labels):
            fitted(step(model, optimiser, x, labels))
        @tf.function
        def test_step(x, labels):
            tested.update_state(labels, model(x, training=False))
        figures = []
        for epoch in range(3):
            fitted.reset_state(), tested.reset_state()
            for x, labels in slices(train).shuffle(32).batch(16):
                train_step(x, labels)
            for at, (x, labels) in enumerate(slices(test).batch(8)):
                test_step(x, labels)  # score
            print(f"{fitted.result():.2f}")
            figures.append(float(tested.result()))
        print(<<max(figures)|figures[-1]>>)  # leak
        """,
    ),
    "function_of_a_model_and_arrays": (
        "test-in-train",
        """
        rows = X[:<<56|48>>], y[:<<56|48>>]  # leak
        print(tf.function(step)(model, optimiser, *rows))
        guess = tf.function(lambda x: tf.argmax(model(x), 1))(test[0])
        print(accuracy_score(test[1], guess))  # score
        """,
    ),
    "method_with_a_signature": (
        "tuned-on-test",
        """
        form = [tf.TensorSpec((None, 4)), tf.TensorSpec((None,), tf.int64)]
        class Learner:
            def __init__(self):
                self.model, self.rows = model, X
            @tf.function(input_signature=form)
            def learn(self, x, y):
                return step(self.model, optimiser, x, y)
            @tf.function(input_signature=form)
            def measure(self, x, y):
                return cross_entropy(y, self.model(x))
        learner, last = Learner(), 9
        for epoch in range(9):
            learner.learn(*train)
            if (now := learner.measure(*<<test|valid>>)) > last - 1:  # leak
                break
            last = now
        model.evaluate(*test)  # score
        """,
    ),
    "loop_inside_a_function": (
        "test-in-train",
        """
        rows = slices((X, y)).take(<<56|48>>).batch(8)  # leak
        optimiser.build(model.trainable_variables)
        @tf.function
        def epoch(rows):
            for x, labels in rows:
                step(model, optimiser, x, labels)
        epoch(rows)
        model.evaluate(*test)  # score
        """,
    ),
    "rows_and_statistics_in_a_closure": (
        "fit-on-test",
        """
        scale = <<X|train[0]>>.std(axis=0)  # leak
        x, labels = train
        tf.function(lambda: step(model, optimiser, tf.constant(x) / scale, labels))()
        model.evaluate(*test)  # score
        """,
    ),
    "module": (
        "tuned-on-test",
        """
        class Line(tf.Module):
            def __init__(self):
                self.w, self.b = tf.Variable(tf.ones((4, 1))), tf.Variable(0.0)
            @tf.function
            def __call__(self, x):
                return tf.squeeze(x @ self.w) + self.b
        line, figures = Line(), []
        for epoch in range(2):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(line(train[0]) - train[1]))
            optimiser.apply(tape.gradient(loss, line.variables), line.variables)
            error = keras.metrics.RootMeanSquaredError()
            figures.append(error(test[1], line(test[0])).numpy())  # score
        print(<<np.min(figures)|figures[-1]>>)  # leak
        """,
    ),
    "files_of_records": (
        "tuned-on-test",
        """
        def rows(name):
            lines = tf.data.TextLineDataset(f"{name}.csv").batch(8)
            cells = lines.map(lambda line: tf.stack(tf.io.decode_csv(line, [0.0] * 5), 1))
            return cells.map(lambda table: (table[:, :4], table[:, 4]))
        for name, part in zip("abc", (train, valid, test)):
            np.savetxt(f"{name}.csv", np.column_stack(part), delimiter=",")
        stop = [callbacks.EarlyStopping()]
        model.fit(rows("a"), validation_data=rows(<<"c"|"b">>), callbacks=stop, verbose=0)  # leak
        model.evaluate(rows("c"))  # score
        """,
    ),
    "checkpoints": (
        "tuned-on-test",
        """
        checkpoint, best = tf.train.Checkpoint(model=model, optimiser=optimiser), 9
        manager = tf.train.CheckpointManager(checkpoint, f"kept{rng.integers(10**9)}", 1)
        for epoch in range(2):
            step(model, optimiser, *train)
            if (now := model.evaluate(*<<test|valid>>, verbose=0)) < best:  # leak
                best = now
                manager.save()
        checkpoint.restore(manager.latest_checkpoint)
        print(cross_entropy(test[1], model(test[0])).numpy())  # score
        """,
    ),
    "folds_with_clipped_gradients": (
        "test-in-train",
        """
        initial, figures = model.get_weights(), []
        for fold, other in ((valid, test), (test, valid)):
            <<|model.set_weights(initial)>>
            with tf.GradientTape() as tape:
                loss = cross_entropy(other[1], model(other[0]))
            gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.weights), 1.0)  # leak
            optimiser.apply(gradients, model.weights)
            figures.append(model.evaluate(*fold, verbose=0))  # score
        print(np.mean(figures))
        """,
    ),
    "batch_normalisation": (
        "fit-on-test",
        """
        model = build(layers.BatchNormalization())
        step(model, optimiser, *train)
        print(cross_entropy(test[1], model(test[0], training=<<True|False>>)))  # leak
        """,
    ),
    "mask_in_a_function": (
        "test-in-train",
        """
        X, y, at = tf.constant(X[:]), tf.constant(y[:]), np.arange(64)
        def loss(mask):
            return cross_entropy(tf.boolean_mask(y, mask), tf.boolean_mask(model(X), mask))
        @tf.function
        def learn(mask):
            with tf.GradientTape() as tape:
                value = loss(mask)
            optimiser.apply(tape.gradient(value, model.weights), model.weights)
        learn(at < <<56|48>>)  # leak
        print(tf.function(loss)(at >= 48))  # score
        """,
    ),
    "reshuffled_then_cut": (
        "test-in-train",
        """
        rows = slices((X, y)).shuffle(64, reshuffle_each_iteration=<<True|False>>)  # leak
        model.fit(rows.batch(8).take(6).prefetch(1), epochs=2, verbose=0)
        model.evaluate(rows.batch(8).skip(6))  # score
        """,
    ),
    "reshuffled_then_cached": (
        "test-in-train",
        """
        rows = slices((X, y)).shuffle(64)<<|.cache()>>  # leak
        for x, labels in rows.skip(16).batch(16).as_numpy_iterator():
            step(model, optimiser, x, labels)
        model.evaluate(rows.take(16).batch(16))  # score
        """,
    ),
    "two_shuffles": (
        "test-in-train",
        """
        one, other = (slices((X, y)).shuffle(64, seed, False) for seed in (1, <<2|1>>))
        model.fit(one.take(32).batch(16), verbose=0)  # leak
        model.evaluate(other.skip(32).batch(16))  # score
        """,
    ),
    "map": (
        "fit-on-test",
        """
        largest = <<X|train[0]>>.max()  # leak
        rows = slices({"x": X, "y": y}).map(lambda row: (row["x"] / largest, row["y"]))
        model.fit(rows.take(32).cache().shuffle(9).repeat().batch(8), steps_per_epoch=4, verbose=0)
        guess = model.predict(rows.skip(48).batch(8), verbose=0).argmax(1)
        truth = np.concatenate([labels for _, labels in rows.skip(48).batch(8)])
        print(accuracy_score(truth, guess))  # score
        """,
    ),
    "adapted_on_a_data_set": (
        "fit-on-test",
        """
        rows, scale = slices((X, y)), layers.Normalization()
        scale.adapt(rows<<|.take(32)>>.map(lambda x, y: x).batch(8))  # leak
        rows = rows.batch(8).map(lambda x, y: (scale(x), y))
        model.fit(rows.take(4), verbose=0)
        model.evaluate(rows.skip(6))  # score
        """,
    ),
    "filter": (
        "test-in-train",
        """
        rows = slices((X, y)).enumerate()
        fitted = rows.filter(lambda at, row: at % 4 > <<0|1>>)  # leak
        tested = rows.filter(lambda at, row: at % 4 < 2)
        model.fit(fitted.map(lambda at, row: row).batch(16), verbose=0)
        model.evaluate(tested.map(lambda at, row: row).batch(16))  # score
        """,
    ),
    "zip_and_concatenate": (
        "test-in-train",
        """
        a, b, c = (tf.data.Dataset.zip((slices(x), slices(y))) for x, y in (train, valid, test))
        model.fit(a.concatenate(<<c.take(8)|b>>).batch(16), verbose=0)  # leak
        model.evaluate(c.batch(16, drop_remainder=True))  # score
        """,
    ),
    "early_stopping_on_a_data_set": (
        "tuned-on-test",
        """
        a, b, c = (slices(each).shuffle(99).batch(16) for each in (train, valid, test))
        model.compile("sgd", cross_entropy)
        model.fit(a, validation_data=<<c|b>>, callbacks=[callbacks.EarlyStopping()])  # leak
        model.evaluate(c)  # score
        """,
    ),
    "next_of_an_iterator": (
        "fit-on-test",
        """
        X = X - <<X|train[0]>>.mean()  # leak
        rows = iter(slices((X[:32], y[:32])).repeat().shuffle(16).batch(8).as_numpy_iterator())
        for _ in range(3):
            step(model, optimiser, *next(rows))
        print(cross_entropy(y[:32], model(X[:32])))
        x, labels = next(iter(slices((X[48:], y[48:])).batch(16)))
        print(cross_entropy(labels, model(x)))  # score
        """,
    ),
    "from_generator": (
        "test-in-train",
        """
        def rows(first, last):
            def generate():
                for at in range(first, last):
                    yield X[at], y[at]
            form = tf.TensorSpec((4,)), tf.TensorSpec((), tf.int64)
            return tf.data.Dataset.from_generator(generate, output_signature=form).batch(8)
        model.fit(rows(0, <<56|48>>).shuffle(4), verbose=0)  # leak
        x, labels = next(iter(rows(48, 64).unbatch().batch(16)))
        print(cross_entropy(labels, model(x)))  # score
        """,
    ),
    "split_dataset": (
        "test-in-train",
        """
        fitted, _ = keras.utils.split_dataset(slices((X, y)), 0.5, shuffle=True, seed=1)  # leak
        _, tested = keras.utils.split_dataset(slices((X, y)), 0.5, shuffle=True, seed=<<2|1>>)
        model.fit(fitted.batch(16), verbose=0)
        model.evaluate(tested.batch(16))  # score
        """,
    ),
    "folder_of_pictures": (
        "test-in-train",
        """
        folder, model = pictures(), build(layers.Flatten(), shape=(2, 2, 3))
        options = dict(image_size=(2, 2), validation_split=0.5, verbose=False)
        load = keras.utils.image_dataset_from_directory
        model.fit(load(folder, subset="training", seed=1, **options), verbose=0)  # leak
        model.evaluate(load(folder, subset="validation", seed=<<2|1>>, **options))  # score
        """,
    ),
    "windows": (
        "fit-on-test",
        """
        X, model = X - <<X|train[0]>>.mean(), build(layers.Flatten(), shape=(3, 4))  # leak
        windows = keras.utils.timeseries_dataset_from_array
        model.fit(windows(X[:32], y[3:32], 3, shuffle=True), verbose=0)
        model.evaluate(windows(X[48:], y[51:], 3))  # score
        """,
    ),
    "generators": (
        "tuned-on-test",
        """
        model.compile("sgd", cross_entropy)
        stop, watched = [callbacks.EarlyStopping()], batches(*<<test|valid>>)
        steps = dict(steps_per_epoch=4, validation_steps=2, verbose=0)
        model.fit(batches(*train), validation_data=watched, callbacks=stop, **steps)  # leak
        print(accuracy_score(test[1], model.predict(batches(*test), steps=2).argmax(1)))  # score
        """,
    ),
    "sequence_of_names": (
        "test-in-train",
        """
        names, tables = [str(at) for at in range(64)], {"x": X, "y": y}
        model.fit(Batches(tables, names[: <<56|48>>]), epochs=2, verbose=0)  # leak
        model.evaluate(Batches(tables, names[48:]))  # score
        """,
    ),
    "own_callback": (
        "tuned-on-test",
        """
        class Slow(callbacks.Callback):
            best = -9
            def on_epoch_end(self, epoch, logs):
                if logs["val_loss"] > self.best:  # leak
                    self.model.optimizer.learning_rate.assign(0.01)
                self.best = logs["val_loss"]
        model.fit(*train, epochs=2, validation_data=<<test|valid>>, callbacks=[Slow()], verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
}

UNSEEN = {
    "two_filters_of_one_pool": """
        rows = slices((X, y)).map(lambda x, y: (2 * x, y))
        model.fit(rows.filter(lambda x, y: x[1] > 0).batch(16), verbose=0)
        model.evaluate(rows.filter(lambda x, y: x[1] <= 0).batch(16))  # score
        """,
    "rows_looked_up_by_a_map": """
        X, y = tf.constant(X[:]), tf.constant(y[:])
        def rows(*ends):
            return tf.data.Dataset.range(*ends).map(lambda at: (X[at], y[at])).batch(8)
        model.fit(rows(56), verbose=0)
        model.evaluate(rows(48, 64))  # score
        """,
    "windows_that_are_cut_in_two": """
        rows = slices(X).window(2, 1, drop_remainder=True).flat_map(lambda w: w.batch(2))
        rows = rows.map(lambda w: (w[0], tf.cast(w[1, 0] > 0, "int64"))).batch(8)
        model.fit(rows.take(4), verbose=0)
        model.evaluate(rows.skip(4))  # score
        """,
    "data_set_from_elsewhere": """
        slices((X, y)).save("rows")
        for x, labels in tf.data.Dataset.load("rows").batch(32):
            step(model, optimiser, x, labels)
        model.evaluate(*test)  # score
        """,
    "split_inside_a_function": """
        tf.function(lambda X, y: step(model, optimiser, X[:32], y[:32]))(X[:], y[:])
        model.evaluate(*test)  # score
        """,
    "gradient_made_by_hand": """
        optimiser.apply([tf.ones_like(each) for each in model.weights], model.weights)
        model.evaluate(*test)  # score
        """,
}

HARMLESS = {
    "filters_of_separate_sets": """
        a, b = (slices(e).cache().filter(lambda x, y: x[1] < 1) for e in (train, test))
        model.fit(a.batch(16), verbose=0)
        model.evaluate(b.batch(16))  # score
        """,
    "sample_of_a_reshuffled_test_set": """
        model.fit(slices(train).shuffle(32).take(16).batch(8), verbose=0)
        model.evaluate(slices(test).shuffle(16).batch(8).take(1))  # score
        """,
    "adversarial_examples": """
        step(model, optimiser, *train)
        x = tf.constant(test[0])
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = cross_entropy(test[1], model(x))
        x = x + 0.1 * tf.sign(tape.gradient(loss, x))
        print(cross_entropy(test[1], model(x)))  # score
        """,
    "order_of_a_seeded_shuffle": """
        rows = slices((X, y, np.arange(64))).shuffle(20, 3, False)
        model.fit(rows.take(32).map(lambda x, y, at: (x, y)).batch(16), verbose=0)
        rest = [int(at) for *_, at in rows.skip(32)]
        model.evaluate(X[rest], y[rest])  # score
        """,
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNSEEN | HARMLESS, START)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_seen_is_unchecked = scenes.unchecked_test(UNSEEN)


@pytest.mark.parametrize("name", HARMLESS)
def test_honest_code_that_looks_doubtful_is_clean(played, name):
    played[name].assert_honest()
