"""Keras 3, on its PyTorch back end."""

import pytest

from tests.trace import scenes

OPENING = """
import os
os.environ["KERAS_BACKEND"] = "torch"
import glob
import keras
import numpy as np
import torch
from keras import callbacks, layers, ops
from keras.src.legacy.preprocessing.image import ImageDataGenerator
from keras.src.legacy.preprocessing.sequence import TimeseriesGenerator
from keras.src.legacy.preprocessing.text import Tokenizer
from scikeras.wrappers import KerasRegressor
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import make_pipeline
from torch.utils.data import DataLoader, TensorDataset

rng = np.random.default_rng(0)
torch.set_num_threads(1)
keras.utils.set_random_seed(0)

def data():
    X = rng.normal(size=(60, 4)).astype("float32")
    return X, (X[:, 0] + rng.normal(size=60) > 0).astype("float32")

def thirds(X, y):
    return (X[:30], y[:30]), (X[30:45], y[30:45]), (X[45:], y[45:])

def build(*first):
    model = keras.Sequential([*first, layers.Dense(1, activation="sigmoid")])
    model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
    return model

def rebuilt(X=None, y=None):
    return build(keras.Input((4,)))

class Enough(callbacks.Callback):
    def __init__(self, monitor):
        super().__init__()
        self.monitor = monitor
    def on_epoch_end(self, epoch, logs):
        self.model.stop_training = logs[self.monitor] < 0.1

class Watch(callbacks.Callback):
    best = 9
    def on_epoch_end(self, epoch, logs):
        if logs["val_loss"] < self.best:
            self.best = logs["val_loss"]
            print(epoch, logs, float(self.model.optimizer.learning_rate))

class Batches(keras.utils.PyDataset):
    def __init__(self, X, y, picked):
        super().__init__()
        self.X, self.y, self.picked, self.size = X, y, picked, 15
    def __len__(self):
        return len(self.picked) // self.size
    def __getitem__(self, at):
        rows = self.picked[at * self.size : (at + 1) * self.size]
        return self.X[rows], self.y[rows]
"""
START = """
        X, y = data()
        train, valid, test = thirds(X, y)
        model = build()"""

PAIRS = {
    "early_stopping": (
        "tuned-on-test",
        """
        stop = callbacks.EarlyStopping(patience=1, restore_best_weights=True)
        model.fit(*train, epochs=2, validation_data=<<test|valid>>, callbacks=[stop])  # leak
        model.evaluate(*test)  # score
        """,
    ),
    "monitor_of_training_loss": (
        "tuned-on-test",
        """
        slow = callbacks.ReduceLROnPlateau(monitor=<<"val_loss"|"loss">>)
        model.fit(*train, epochs=2, validation_data=test, callbacks=[slow], verbose=0)  # leak
        print(accuracy_score(test[1], model.predict(test[0], verbose=0) > 0.5))  # score
        """,
    ),
    "checkpoint_once_loaded": (
        "tuned-on-test",
        """
        keep = callbacks.ModelCheckpoint("best-{epoch}.keras", save_best_only=True)
        model.fit(*train, epochs=2, validation_data=test, callbacks=[keep], verbose=0)  # leak
        <<model = keras.models.load_model(sorted(glob.glob("best-*"))[-1])|>>
        loss, accuracy = model.evaluate(*test, verbose=0)  # score
        print(accuracy)
        """,
    ),
    "saved_weights": (
        "tuned-on-test",
        """
        keep = callbacks.ModelCheckpoint(
            "a.weights.h5", save_best_only=<<True|False>>, save_weights_only=True
        )
        model.fit(*train, validation_data=test, callbacks=keep, verbose=0)  # leak
        model.load_weights("a.weights.h5")
        print(model.evaluate(*test, verbose=0, return_dict=True))  # score
        """,
    ),
    "validation_split": (
        "tuned-on-test",
        """
        stop = callbacks.EarlyStopping()
        model.fit(<<X, y|*train>>, validation_split=0.25, callbacks=[stop], verbose=0)  # leak
        model.evaluate(*test)  # score
        """,
    ),
    "best_of_history": (
        "tuned-on-test",
        """
        history = model.fit(*train, epochs=3, validation_data=test, verbose=0)  # score
        print(<<min(history.history["val_loss"])|history.history["val_loss"][-1]>>)  # leak
        """,
    ),
    "folds": (
        "test-in-train",
        """
        figures = []
        for a, b in KFold(3).split(X):
            <<|model = build()>>
            model.fit(X[a], y[a], verbose=0)  # leak
            figures.append(model.evaluate(X[b], y[b], verbose=0)[1])  # score
        print(np.mean(figures))
        """,
    ),
    "folds_reset_by_weights": (
        "test-in-train",
        """
        model.build((None, 4))
        initial, figures = model.get_weights(), []
        for a, b in KFold(3).split(X):
            <<|model.set_weights(initial)>>
            model.fit(X[a], y[a], verbose=0)  # leak
            figures.append(model.evaluate(X[b], y[b], verbose=0)[1])  # score
        print(np.mean(figures))
        """,
    ),
    "clone": (
        "tuned-on-test",
        """
        stop = callbacks.EarlyStopping()
        model.fit(*train, validation_data=test, callbacks=[stop], verbose=0)  # leak
        other = keras.models.clone_model(model)
        other.compile("sgd", "mse")
        <<other.set_weights(model.get_weights())|other.fit(*train, verbose=0)>>
        print(other.evaluate(*test, verbose=0))  # score
        """,
    ),
    "adapted_layer": (
        "fit-on-test",
        """
        scale = layers.Normalization()
        scale.adapt(<<X|train[0]>>)  # leak
        model = build(scale)
        model.fit(*train, verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
    "adapted_layer_called": (
        "fit-on-test",
        """
        scale = layers.Normalization()
        scale.adapt(<<X|train[0]>>)  # leak
        model.fit(scale(train[0]), train[1], verbose=0)
        guess = ops.cast(ops.squeeze(model(scale(test[0]))) > 0.5, "float32")
        print(float(ops.mean(ops.equal(guess, test[1]))))  # score
        """,
    ),
    "shared_layers": (
        "fit-on-test",
        """
        given = keras.Input((4,))
        code = layers.Dense(2)(given)
        whole = keras.Model(given, layers.Dense(4)(code))
        whole.compile("sgd", "mse")
        whole.fit(<<X, X|train[0], train[0]>>, verbose=0)  # leak
        encoder = keras.Model(given, code)
        model.fit(encoder.predict(train[0], verbose=0), train[1], verbose=0)
        model.evaluate(encoder.predict(test[0], verbose=0), test[1])  # score
        """,
    ),
    "loaders": (
        "tuned-on-test",
        """
        sets = [TensorDataset(torch.tensor(a), torch.tensor(b)) for a, b in (train, valid, test)]
        a, b, c = (DataLoader(each, 16) for each in sets)
        model.fit(a, validation_data=<<c|b>>, callbacks=[callbacks.EarlyStopping()])  # leak
        model.evaluate(c)  # score
        """,
    ),
    "py_dataset": (
        "tuned-on-test",
        """
        a, b, c = (Batches(X, y, np.arange(*ends)) for ends in ((0, 30), (30, 45), (45, 60)))
        model.fit(a, validation_data=<<c|b>>, callbacks=[callbacks.EarlyStopping()])  # leak
        model.evaluate(c)  # score
        """,
    ),
    "batches_and_metrics": (
        "test-in-train",
        """
        X, y = X[:<<50|40>>], y[:<<50|40>>]
        for start in range(0, len(X), 10):
            model.train_on_batch(X[start : start + 10], y[start : start + 10])  # leak
        metric = keras.metrics.BinaryAccuracy()
        metric.update_state(test[1], model.predict_on_batch(test[0]))  # score
        print(float(metric.result()))
        """,
    ),
    "several_inputs": (
        "fit-on-test",
        """
        extra = X[:, 0] - <<X|train[0]>>[:, 0].mean()  # leak
        classes = keras.utils.to_categorical(y)
        given = [keras.Input((4,)), keras.Input((1,))]
        model = keras.Model(given, layers.Dense(2, "softmax")(layers.Concatenate()(given)))
        model.compile("sgd", "categorical_crossentropy")
        model.fit([X[:30], extra[:30]], classes[:30], verbose=0)
        guess = model.predict([X[45:], extra[45:]], verbose=0).argmax(axis=1)
        print(accuracy_score(classes[45:].argmax(axis=1), guess))  # score
        """,
    ),
    "normalize": (
        "fit-on-test",
        """
        X = keras.utils.normalize(X, axis=<<0|1>>)  # leak
        model.fit(X[:30], y[:30], verbose=0)
        model.evaluate(X[45:], y[45:])  # score
        """,
    ),
    "tokenizer": (
        "fit-on-test",
        """
        texts = [" ".join(rng.choice(list("abcdefghijklmnop"), 9)) for _ in range(60)]
        words = Tokenizer(num_words=<<8|None>>)
        words.fit_on_texts(texts)  # leak
        X = keras.utils.pad_sequences(words.texts_to_sequences(texts), 6)
        X, X_test, y, y_test = train_test_split(X, y)
        model.fit(X, y, verbose=0)
        model.evaluate(X_test, y_test)  # score
        """,
    ),
    "windows": (
        "fit-on-test",
        """
        series = X[:, :1] / <<X|train[0]>>.max()  # leak
        a, b = (TimeseriesGenerator(part, part, 3) for part in (series[:30], series[30:]))
        model = build(layers.Flatten())
        model.compile("sgd", "mse")
        model.fit(a, verbose=0)
        model.evaluate(b)  # score
        """,
    ),
    "image_generator": (
        "fit-on-test",
        """
        images = X.reshape(60, 2, 2, 1)
        changes = ImageDataGenerator(featurewise_center=True, validation_split=0.25)
        changes.fit(<<images|images[15:]>>)  # leak
        model = build(layers.Flatten())
        model.fit(changes.flow(images, y, subset="training"), verbose=0)
        model.evaluate(changes.flow(images, y, subset="validation"))  # score
        """,
    ),
    "bundled_data_loaded_twice": (
        "tuned-on-test",
        """
        np.savez("mnist", x_train=train[0], y_train=train[1], x_test=test[0], y_test=test[1])
        keras.src.datasets.mnist.get_file = lambda **_: "mnist.npz"
        train, test = keras.datasets.mnist.load_data()
        stop, watched = callbacks.EarlyStopping(), <<test|valid>>
        model.fit(*train, validation_data=watched, callbacks=[stop], verbose=0)  # leak
        model.evaluate(*keras.datasets.mnist.load_data()[1])  # score
        """,
    ),
    "scikit_learn_wrapper": (
        "fit-on-test",
        """
        X = X - <<X|train[0]>>.mean(axis=0)  # leak
        model = keras.wrappers.SKLearnRegressor(lambda X, y: build()).fit(X[:30], y[:30], verbose=0)
        print(model.score(X[45:], y[45:]))  # score
        """,
    ),
    "chosen_width": (
        "tuned-on-test",
        """
        losses, widths = [], [2, 3]
        for width in widths:
            model = build(layers.Dense(width))
            model.fit(*train, verbose=0)
            losses.append(model.evaluate(*<<test|valid>>, verbose=0)[0])
        width = widths[np.argmin(losses)]  # leak
        model = keras.Sequential()
        model.add(layers.Dense(width))
        model.add(layers.Dense(1))
        model.compile("sgd", "mse")
        model.fit(*train, verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
    "own_loop": (
        "fit-on-test",
        """
        X = torch.tensor(X - <<X|train[0]>>.mean())  # leak
        y = torch.tensor(y)[:, None]
        model.build((None, 4))
        optimiser, loss = torch.optim.SGD(model.parameters(), 0.1), keras.losses.MeanSquaredError()
        loss(y[:30], model(X[:30])).backward()
        optimiser.step()
        print(loss(y[45:], model(X[45:])).item())  # score
        """,
    ),
    "wrapper_in_a_search": (
        "tuned-on-test",
        """
        search = GridSearchCV(keras.wrappers.SKLearnRegressor(rebuilt), {}, cv=2)
        stop = callbacks.EarlyStopping()
        search.fit(*train, validation_data=<<test|valid>>, callbacks=[stop], verbose=0)  # leak
        print(search.best_estimator_.score(*test))  # score
        """,
    ),
    "scikeras": (
        "tuned-on-test",
        """
        stop = <<[callbacks.EarlyStopping()]|[]>>
        model = KerasRegressor(lambda: rebuilt(), callbacks=stop, verbose=0)
        model.fit(*train, validation_data=test)  # leak
        print(model.score(*test))  # score
        """,
    ),
    "scikeras_in_a_pipeline": (
        "tuned-on-test",
        """
        options = dict(callbacks=[callbacks.EarlyStopping()], fit__validation_data=<<test|valid>>)
        model = make_pipeline(KerasRegressor(lambda: rebuilt(), verbose=0, **options))
        model.fit(*train)  # leak
        print(model.score(*test))  # score
        """,
    ),
    "generator": (
        "test-in-train",
        """
        rows = ((X[at : at + 5], y[at : at + 5]) for at in range(0, 60, 5))  # leak
        model.fit(rows, steps_per_epoch=<<10|9>>, verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
    "own_callback_that_stops": (
        "tuned-on-test",
        """
        class Patience(callbacks.Callback):
            best, waited = 9, 0
            def on_epoch_end(self, epoch, logs=None):
                super().on_epoch_end(epoch, logs)
                if logs.get("val_loss") < self.best:  # leak
                    self.best, self.waited = logs.get("val_loss"), 0
                else:
                    self.waited += 1
                if self.waited >= 5:
                    self.model.stop_training = True
        model.fit(*train, epochs=2, validation_data=<<test|valid>>, callbacks=[Patience()])
        model.evaluate(*test)  # score
        """,
    ),
    "own_callback_that_holds_the_rows": (
        "tuned-on-test",
        """
        def judge(epoch, logs):
            model.stop_training = model.evaluate(*<<test|valid>>, verbose=0)[0] < 9  # leak
        model.fit(*train, callbacks=[callbacks.LambdaCallback(on_epoch_end=judge)], verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
    "own_callback_that_keeps_the_best_weights": (
        "tuned-on-test",
        """
        class Keep(callbacks.Callback):
            def __init__(self, X, y):
                self.X, self.y, self.best = X, y, -1
            def on_epoch_end(self, epoch, logs):
                now = accuracy_score(self.y, self.model.predict(self.X, verbose=0) > 0.5)
                if now > self.best:  # leak
                    self.best, self.kept = now, self.model.get_weights()
            def on_train_end(self, logs):
                self.model.set_weights(self.kept)
        model.fit(*train, epochs=2, callbacks=[Keep(*<<test|valid>>)], verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
    "record_of_own_callback": (
        "tuned-on-test",
        """
        figures = []
        note = lambda epoch, logs: figures.append(logs["val_loss"])
        record = callbacks.LambdaCallback(on_epoch_end=note)
        model.fit(*train, epochs=2, validation_data=<<test|valid>>, callbacks=[record], verbose=0)
        epochs, model = int(np.argmin(figures)) + 1, build()  # leak
        model.fit(*train, epochs=epochs, verbose=0)
        model.evaluate(*test)  # score
        """,
    ),
    "figure_that_own_callback_adds": (
        "tuned-on-test",
        """
        class Add(callbacks.Callback):
            def on_epoch_end(self, epoch, logs):
                rows, labels = <<test|valid>>
                logs["own"] = accuracy_score(labels, self.model.predict(rows, verbose=0) > 0.5)
        stop = callbacks.EarlyStopping("own", mode="max")
        model.fit(*train, epochs=2, callbacks=[Add(), stop], verbose=0)  # leak
        model.evaluate(*test)  # score
        """,
    ),
}

UNSEEN = {
    "threshold_that_is_never_reached": """
        model.fit(*train, validation_data=test, callbacks=[Enough("val_loss")], verbose=0)
        model.evaluate(*test)  # score
        """,
    "log_of_own_callback": """
        model.fit(*train, validation_data=test, callbacks=[Enough("val_loss")])  # score
        """,
    "callback_that_scikeras_makes": """
        model = KerasRegressor(lambda: rebuilt(), callbacks=[callbacks.EarlyStopping], verbose=0)
        print(model.fit(*train, validation_data=test).score(*test))  # score
        """,
    "generator_of_unknown_rows": """
        model.fit(((np.ones((4, 4)), np.ones(4)) for _ in "abcd"), steps_per_epoch=1, verbose=0)
        model.evaluate(*test)  # score
        """,
}

HARMLESS = {
    "own_callback_that_only_watches": """
        model.fit(*train, epochs=2, validation_data=test, callbacks=[Watch()], verbose=0)
        model.evaluate(*test)  # score
        """,
    "own_callback_on_validation_rows": """
        model.fit(*train, validation_data=valid, callbacks=[Enough("val_loss")], verbose=0)
        model.evaluate(*test)  # score
        """,
    "own_callback_on_the_training_loss": """
        model.fit(*train, validation_data=test, callbacks=[Enough("loss")], verbose=0)
        model.evaluate(*test)  # score
        """,
}

LOGS = {
    "steered_log_alone": """
        model.fit(*train, validation_split=0.3, callbacks=[callbacks.EarlyStopping()])
        """,
    "watched_log_alone": """
        model.fit(*train, validation_split=0.3)
        """,
}


played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNSEEN | HARMLESS | LOGS, START)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_seen_is_unchecked = scenes.unchecked_test(UNSEEN)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_callback_that_cannot_have_used_the_scored_rows_leaves_them_clean(played, name):
    played[name].assert_honest()


def test_the_log_that_steered_training_is_not_offered_for_quoting(played):
    assert set(played["early_stopping_honest"].verdicts_at("leak")) == {"superseded"}
    assert set(played["steered_log_alone"].verdicts) == {"leaked"}
    assert [alarm["severity"] for alarm in played["steered_log_alone"].alarms] == ["warning"]


def test_the_log_of_a_set_that_is_only_watched_is_clean(played):
    assert set(played["watched_log_alone"].verdicts) == {"clean"}
