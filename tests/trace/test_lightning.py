"""Lightning, under both of its names, and Fabric."""

import pytest

from tests.trace import scenes

OPENING = """
import functools
import lightning as L
import pytorch_lightning as pl
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from sklearn.metrics import accuracy_score
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.set_num_threads(1)
torch.manual_seed(0)
QUIET = dict(max_epochs=2, logger=False, enable_progress_bar=False, enable_model_summary=False)
Trainer = functools.partial(L.Trainer, **QUIET)

def data():
    X = torch.randn(60, 4)
    return X, (X[:, 0] + torch.randn(60) > 0).long()

def loaders(X, y):
    cuts = slice(30), slice(30, 45), slice(45, None)
    return [DataLoader(TensorDataset(X[cut], y[cut]), 8, shuffle=cut.start is None) for cut in cuts]

class Steps:
    def __init__(self, plateau=None):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 2)
    def forward(self, x):
        return self.layer(x)
    def step(self, name, batch):
        loss = torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log(name, loss)
        return loss
    def training_step(self, batch, at):
        return self.step("fitted", batch)
    def validation_step(self, batch, at, dataloader_idx=0):
        self.step("watched", batch)
    def test_step(self, batch, at):
        self.step("tested", batch)
    def predict_step(self, batch, at):
        return self(batch[0])
    def configure_optimizers(self):
        optimiser = torch.optim.SGD(self.parameters(), 0.1)
        if self.hparams.plateau is None:
            return optimiser
        slow = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser)
        return {"optimizer": optimiser, "lr_scheduler": slow, "monitor": self.hparams.plateau}

class Net(Steps, L.LightningModule):
    pass

class Stop(L.Callback):
    def on_validation_end(self, trainer, module):
        trainer.should_stop = bool(trainer.callback_metrics["watched"] > 0)

def epoch(fabric, layer, optimiser, rows):
    for x, labels in rows:
        optimiser.zero_grad()
        fabric.backward(torch.nn.functional.cross_entropy(layer(x), labels))
        optimiser.step()
"""
START = """
        X, y = data()
        train, valid, test = loaders(X, y)
        model = Net()"""

PAIRS = {
    "early_stopping": (
        "tuned-on-test",
        """
        trainer = Trainer(callbacks=[EarlyStopping("watched")])
        trainer.fit(model, train, <<test|valid>>)  # leak
        trainer.test(model, test)  # score
        """,
    ),
    "monitor_of_training_loss": (
        "tuned-on-test",
        """
        model = Net(plateau=<<"watched"|"fitted">>)
        trainer = Trainer()
        trainer.fit(model, train_dataloaders=train, val_dataloaders=test)  # leak
        print(trainer.validate(model, test, verbose=False)[0]["watched"])  # score
        """,
    ),
    "checkpoint_once_used": (
        "tuned-on-test",
        """
        trainer = Trainer(callbacks=[ModelCheckpoint("once", monitor="watched")])
        trainer.fit(model, train, test)  # leak
        trainer.test(model, test, <<ckpt_path="best"|>>)  # score
        """,
    ),
    "best_checkpoint_by_default": (
        "tuned-on-test",
        """
        trainer = Trainer(callbacks=[ModelCheckpoint("default", monitor=<<"watched"|None>>)])
        trainer.fit(model, train, test)  # leak
        trainer.test(dataloaders=test)  # score
        """,
    ),
    "load_from_checkpoint": (
        "tuned-on-test",
        """
        keep = ModelCheckpoint("loaded", monitor="watched", save_last=True)
        Trainer(callbacks=[keep]).fit(model, train, test)  # leak
        model = Net.load_from_checkpoint(<<keep.best_model_path|keep.last_model_path>>)
        print((model(X[45:]).argmax(1) == y[45:]).float().mean().item())  # score
        """,
    ),
    "best_score": (
        "tuned-on-test",
        """
        keep = ModelCheckpoint("best", monitor="watched")
        trainer = Trainer(callbacks=[keep])
        trainer.fit(model, train, test)  # leak # score
        print(<<keep.best_model_score|trainer.callback_metrics["watched"]>>)
        """,
    ),
    "one_of_several_loaders": (
        "tuned-on-test",
        """
        trainer = Trainer(callbacks=[EarlyStopping("watched/dataloader_idx_<<1|0>>")])
        trainer.fit(model, train, [valid, test])  # leak
        guesses = torch.cat(trainer.predict(model, test)).argmax(1)
        print(accuracy_score(y[45:], guesses))  # score
        """,
    ),
    "data_module": (
        "fit-on-test",
        """
        class Data(L.LightningDataModule):
            def setup(self, stage):
                scaled = X - <<X|X[:45]>>.mean(0)  # leak
                self.train, self.valid = random_split(TensorDataset(scaled[:45], y[:45]), [30, 15])
                self.test = TensorDataset(scaled[45:], y[45:])
            def train_dataloader(self):
                return DataLoader(self.train, 8, shuffle=True)
            def val_dataloader(self):
                return DataLoader(self.valid, 8)
            def test_dataloader(self):
                return DataLoader(self.test, 8)
        trainer, module = Trainer(callbacks=[EarlyStopping("watched")]), Data()
        trainer.fit(model, datamodule=module)
        trainer.test(model, datamodule=module)  # score
        """,
    ),
    "module_from_data_sets": (
        "tuned-on-test",
        """
        sets = train.dataset, <<test|valid>>.dataset, test.dataset
        module = L.LightningDataModule.from_datasets(*sets, batch_size=8)
        trainer = Trainer(callbacks=[EarlyStopping("watched")])
        trainer.fit(model, module)  # leak
        trainer.test(model, module)  # score
        """,
    ),
    "older_name_and_hooks": (
        "tuned-on-test",
        """
        class Old(Steps, pl.LightningModule):
            def train_dataloader(self):
                return train
            def val_dataloader(self):
                return <<test|valid>>
            def test_dataloader(self):
                return test
        model = Old()
        trainer = pl.Trainer(callbacks=[pl.callbacks.EarlyStopping("watched")], **QUIET)
        trainer.fit(model)  # leak
        trainer.test(model)  # score
        """,
    ),
    "fabric": (
        "fit-on-test",
        """
        X = X - <<X|X[:30]>>.mean(0)  # leak
        fabric, layer = L.Fabric(accelerator="cpu"), torch.nn.Linear(4, 2)
        layer, optimiser = fabric.setup(layer, torch.optim.SGD(layer.parameters(), 0.1))
        epoch(fabric, layer, optimiser, fabric.setup_dataloaders(loaders(X, y)[0]))
        x, labels = fabric.to_device((X[45:], y[45:]))
        fabric.print(fabric.all_reduce((layer(x).argmax(1) == labels).float().mean()))  # score
        """,
    ),
    "fabric_checkpoint": (
        "tuned-on-test",
        """
        fabric, layer, best = L.Fabric(accelerator="cpu"), torch.nn.Linear(4, 2), -1
        layer, optimiser = fabric.setup(layer, torch.optim.SGD(layer.parameters(), 0.1))
        x, labels = <<test|valid>>.dataset.tensors
        for _ in range(3):
            epoch(fabric, layer, optimiser, train)
            figure = accuracy_score(labels, layer(x).argmax(1))
            if figure > best:  # leak
                best = figure
                fabric.save("fabric.ckpt", {"layer": layer})
        fabric.load("fabric.ckpt", {"layer": layer})
        print(accuracy_score(y[45:], layer(X[45:]).argmax(1)))  # score
        """,
    ),
    "batches_in_a_generator": (
        "test-in-train",
        """
        trainer, cuts = Trainer(max_epochs=1), range(0, <<50|45>>, 5)
        trainer.fit(model, ((X[at : at + 5], y[at : at + 5]) for at in cuts))  # leak
        trainer.test(model, (batch for batch in test))  # score
        """,
    ),
    "own_callback": (
        "tuned-on-test",
        """
        class Own(L.Callback):
            def on_validation_end(self, trainer, module):
                trainer.should_stop = bool(trainer.callback_metrics["watched"] > 0)  # leak
        trainer = Trainer(callbacks=[Own()], num_sanity_val_steps=0)
        trainer.fit(model, train, <<test|valid>>)
        trainer.test(model, test)  # score
        """,
    ),
    "own_callback_that_keeps_the_best_weights": (
        "tuned-on-test",
        """
        class Keep(L.Callback):
            lowest = 9
            def on_validation_end(self, trainer, module):
                if trainer.callback_metrics["watched"] < self.lowest:  # leak
                    self.lowest = trainer.callback_metrics["watched"]
                    self.best = {k: v.clone() for k, v in module.state_dict().items()}
            def on_fit_end(self, trainer, module):
                module.load_state_dict(self.best)
        trainer = Trainer(callbacks=[Keep()], num_sanity_val_steps=0)
        trainer.fit(model, train, <<test|valid>>)
        trainer.test(model, test)  # score
        """,
    ),
    "hook_of_the_module": (
        "tuned-on-test",
        """
        class Own(Net):
            last = 9
            def on_train_epoch_end(self):
                now = self.trainer.callback_metrics["watched"].item()
                if now > self.last:  # leak
                    self.trainer.should_stop = True
                self.last = now
        model, trainer = Own(), Trainer()
        trainer.fit(model, train, <<test|valid>>)
        trainer.test(model, test)  # score
        """,
    ),
    "epoch_picked_from_a_record": (
        "tuned-on-test",
        """
        figures = []
        class Record(L.Callback):
            def on_validation_end(self, trainer, module):
                figures.append(float(trainer.callback_metrics["watched"]))
        Trainer(callbacks=[Record()]).fit(model, train, <<test|valid>>)
        model, trainer = Net(), Trainer(max_epochs=figures.index(min(figures)) + 1)  # leak
        trainer.fit(model, train)
        trainer.test(model, test)  # score
        """,
    ),
    "figure_that_own_callback_logs": (
        "tuned-on-test",
        """
        class Own(L.Callback):
            rows = X[<<45:|30:45>>], y[<<45:|30:45>>]
            def on_train_epoch_end(self, trainer, module):
                module.log("own", (module(self.rows[0]).argmax(1) == self.rows[1]).float().mean())
        trainer = Trainer(callbacks=[Own(), EarlyStopping("own")])
        trainer.fit(model, train)  # leak
        trainer.test(model, test)  # score
        """,
    ),
}

UNSEEN = {
    "threshold_that_is_never_reached": """
        class Own(Net):
            def on_validation_epoch_end(self):
                self.trainer.should_stop = bool(self.trainer.callback_metrics["watched"] < 0)
        model, trainer = Own(), Trainer()
        trainer.fit(model, train, test)
        trainer.test(model, test)  # score
        """,
    "stop_by_what_the_steps_gathered": """
        class Own(Net):
            def validation_step(self, batch, at):
                self.latest = float(torch.nn.functional.cross_entropy(self(batch[0]), batch[1]))
            def on_validation_epoch_end(self):
                self.trainer.should_stop = self.latest > 0
        model, trainer = Own(), Trainer(num_sanity_val_steps=0)
        trainer.fit(model, train, test)
        trainer.test(model, test)  # score
        """,
}

HARMLESS = {
    "own_callback_on_validation_rows": """
        trainer = Trainer(callbacks=[Stop()])
        trainer.fit(model, train, valid)
        trainer.test(model, test)  # score
        """,
    "own_callback_that_only_watches": """
        class Watch(L.Callback):
            def on_validation_end(self, trainer, module):
                print(trainer.callback_metrics["watched"])
        trainer = Trainer(callbacks=[Watch()])
        trainer.fit(model, train, test)
        trainer.test(model, test)  # score
        """,
}

GAPS = {
    "score_inside_a_step": """
        class Own(Net):
            def test_step(self, batch, at):
                print((self(batch[0]).argmax(1) == batch[1]).float().mean())  # score
        model, trainer = Own(), Trainer()
        trainer.fit(model, train)
        trainer.test(model, test)
        """,
}


played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNSEEN | HARMLESS | GAPS, START)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(PAIRS)
test_what_cannot_be_seen_is_unchecked = scenes.unchecked_test(UNSEEN)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_callback_that_cannot_have_used_the_scored_rows_leaves_them_clean(played, name):
    played[name].assert_honest()


def test_a_score_that_a_step_prints_and_does_not_log_is_unchecked(played):
    assert played["score_inside_a_step"].verdicts == ["unchecked"]
