"""`--quick` on the libraries that run the training loop themselves."""

from tests.trace import scenes
from tests.trace.scratch import needs_scratch_copy

pytestmark = needs_scratch_copy

OPENING = """
import os
os.environ["KERAS_BACKEND"] = "torch"
import catboost, keras, lightgbm, lightning, numpy as np, torch, transformers, xgboost
from torch.utils.data import DataLoader, TensorDataset
torch.set_num_threads(1)
steps, SEEDS = [], iter(range(1000))
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)
    def forward(self, x):
        return self.layer(x)
    def training_step(self, batch, _):
        steps.append(1)
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
    def validation_step(self, batch, _):
        self.log("val_loss", torch.nn.functional.cross_entropy(self(batch[0]), batch[1]))
    def test_step(self, batch, _):
        self.log("test_loss", torch.nn.functional.cross_entropy(self(batch[0]), batch[1]))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)
    def forward(self, x, labels):
        logits = self.layer(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}
def collate(samples):
    return dict(zip(("x", "labels"), map(torch.stack, zip(*samples))))
def network():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, activation="sigmoid")])
    model.compile("sgd", "binary_crossentropy")
    return model
"""
START = """
X = np.random.default_rng(next(SEEDS)).normal(size=(300, 4)).astype("float32")
y = (X[:, 0] > 0).astype("int64")
train, val, test = (X[:200], y[:200]), (X[200:250], y[200:250]), (X[250:], y[250:])
def rows(pair):
    return TensorDataset(*map(torch.tensor, pair))
"""
# Each asks for more training than a test could wait for.
PAIRS = {
    "keras_stopping": (
        "tuned-on-test",
        """
        model, stop = network(), [keras.callbacks.EarlyStopping(patience=9000)]
        watched = <<test|val>>
        log = model.fit(*train, 4, 9000, 0, stop, validation_data=watched)  # leak
        assert len(log.history["loss"]) == 9000 and model.optimizer.iterations < 10
        print(model.evaluate(*test, verbose=0))  # score
        """,
    ),
    "keras_rows": (
        "test-in-train",
        """
        model = network()
        first = X[:<<260|250>>], y[:<<260|250>>]  # leak
        model.fit(*first, batch_size=4, epochs=9000, shuffle=False, verbose=0)  # leak
        print(model.evaluate(*test, verbose=0))  # score
        """,
    ),
    "lightning": (
        "tuned-on-test",
        """
        keep = lightning.pytorch.callbacks.ModelCheckpoint(monitor="val_loss", every_n_epochs=50)
        trainer = lightning.Trainer(
            max_epochs=9000, check_val_every_n_epoch=50, callbacks=[keep], logger=False,
            enable_progress_bar=False,
        )
        steps.clear()
        trainer.fit(Net(), DataLoader(rows(train), 4), DataLoader(rows(<<test|val>>), 25))  # leak
        assert len(steps) < 10 and trainer.max_epochs == 9000
        trainer.test(dataloaders=DataLoader(rows(test), 25), ckpt_path="best")  # score
        """,
    ),
    "transformers": (
        "tuned-on-test",
        """
        args = transformers.TrainingArguments(
            "out", num_train_epochs=9000, eval_strategy="epoch", save_strategy="epoch",
            load_best_model_at_end=True, report_to=[], disable_tqdm=True, use_cpu=True,
        )
        trainer = transformers.Trainer(Head(), args, collate, rows(train), rows(<<test|val>>))
        trainer.train()  # leak
        assert trainer.state.global_step < 10
        print(trainer.evaluate(rows(test))["eval_loss"])  # score
        """,
    ),
    "xgboost": (
        "tuned-on-test",
        """
        model = xgboost.XGBClassifier(n_estimators=10**6, early_stopping_rounds=10**6, n_jobs=1)
        model.fit(*train, eval_set=[<<test|val>>], verbose=False)  # leak
        assert model.n_estimators == 10**6
        print(model.score(*test))  # score
        """,
    ),
    "lightgbm": (
        "tuned-on-test",
        """
        data, watched = lightgbm.Dataset(*train), [lightgbm.Dataset(*<<test|val>>)]
        settings = {"verbose": -1, "early_stopping": 10**6, "num_threads": 1}
        model = lightgbm.train(settings, data, 10**6, watched)  # leak
        print(np.mean((model.predict(test[0]) - test[1]) ** 2))  # score
        """,
    ),
    "catboost": (
        "tuned-on-test",
        """
        model = catboost.CatBoostClassifier(iterations=10**6, verbose=0, thread_count=1)
        model.fit(*train, eval_set=<<test|val>>)  # leak
        print(model.score(*test))  # score
        """,
    ),
}
# This leaves every later score unchecked, so it comes last.
LATE_CALLBACK = """
    class Late(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            if epoch == 50:
                self.model.train_on_batch(*val)
    model = network()
    model.fit(*train, epochs=9000, verbose=0, callbacks=[Late()])
    print(model.evaluate(*test, verbose=0))  # score
"""

played = scenes.fixture(OPENING, {**scenes.pairs(PAIRS), "late": LATE_CALLBACK}, START, ["--quick"])
test_a_long_fit_is_judged_after_a_few_steps = scenes.pair_test(PAIRS)


def test_a_callback_that_waits_for_a_late_epoch_leaves_the_score_unchecked(played):
    played["late"].assert_unchecked()
    assert "never ran" in played["late"].run.report["incomplete"]
