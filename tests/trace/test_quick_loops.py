"""`--quick` on hand-written loops: the full run's verdicts, or unchecked, in fewer passes."""

import re

import pytest

from tests.trace import scenes
from tests.trace.scratch import needs_scratch_copy

pytestmark = needs_scratch_copy

OPENING = """
import copy, itertools, os, random, time
import numpy as np, torch
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, TensorDataset
from sklearn.linear_model import SGDClassifier
from tqdm import tqdm, trange
torch.set_num_threads(1)
SHIFTS = itertools.count()  # Equal data would be the same rows in every scene.
PLAN = {33: "more"}
loss_of = nn.CrossEntropyLoss()
class Stopper:
    def __init__(self):
        self.best, self.bad, self.stop = None, 0, False
    def __call__(self, score, model):
        if self.best is None or score > self.best:
            self.best, self.bad = score, 0
            torch.save(model.state_dict(), "stopper.pt")
        else:
            self.bad += 1
            if self.bad >= 50:
                self.stop = True
"""
START = """
torch.manual_seed(0)
X = torch.randn(240, 4) + next(SHIFTS) / 1e4
y = (X[:, 0] > 0).long()
Xtr, ytr, Xva, yva, Xte, yte = X[:160], y[:160], X[160:200], y[160:200], X[200:], y[200:]
Xs, ys = X[200:209], y[200:209]
train = TensorDataset(Xtr, ytr)
loader = DataLoader(train, batch_size=16, shuffle=True)
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
def learn(a, b):
    opt.zero_grad()
    loss_of(model(a), b).backward()  # leak
    opt.step()
def epoch_on(batches):
    for a, b in batches:
        learn(a, b)
def accuracy(a, b):
    return (model(a).argmax(1) == b).float().mean().item()
"""
REPORT = "\nprint((model(Xte).argmax(1) == yte).float().mean().item())  # score"

# In these, only late batches or late epochs have test rows.
TRAINED = {
    "the_last_batches_of_a_loader": """
        loader = DataLoader(TensorDataset(X[:<<210|200>>], y[:<<210|200>>]), batch_size=10)
        for epoch in range(20):
            for i, (a, b) in enumerate(tqdm(loader, disable=True)):
                learn(a, b)
    """,
    "one_row_in_the_middle_with_workers": """
        rows = [*range(100), <<220|170>>, *range(100, 160)]
        epoch_on(DataLoader(Subset(TensorDataset(X, y), rows), batch_size=4, num_workers=1))
    """,
    "batches_by_hand": """
        A, b = X[:<<210|200>>], y[:<<210|200>>]
        for epoch in trange(20, disable=True):
            for start in range(0, len(A), 10):
                learn(A[start : start + 10], b[start : start + 10])
    """,
    "a_pointer_in_a_while_loop": """
        A, b, at = X[:<<210|200>>], y[:<<210|200>>], 0
        while at < len(A):
            learn(A[at : at + 10], b[at : at + 10])
            at += 10
    """,
    "a_generator": """
        A, b = X[:<<210|200>>], y[:<<210|200>>]
        def batches():
            for start in range(0, len(A), 10):
                yield A[start : start + 10], b[start : start + 10]
        for epoch in range(20):
            epoch_on(batches())
    """,
    "random_draws": """
        A, b = X[:<<201|200>>], y[:<<201|200>>]
        for step in range(400):
            picked = torch.randint(len(A), (32,))
            learn(A[picked], b[picked])
    """,
    "accumulated_gradients": """
        for i, (a, b) in enumerate(DataLoader(TensorDataset(X[:<<220|200>>], y[:<<220|200>>]), 5)):
            loss_of(model(a), b).backward()  # leak
            if (i + 1) % 4 == 0:
                opt.step()
                opt.zero_grad()
    """,
    "a_limit_on_the_steps": """
        for i, (a, b) in enumerate(DataLoader(TensorDataset(X[:<<210|200>>], y[:<<210|200>>]), 5)):
            if i >= 41:
                break
            learn(a, b)
    """,
    "after_a_warm_up": """
        def one(epoch):
            epoch_on(loader)
            if 30 < epoch < 40:
                epoch_on(DataLoader(TensorDataset(<<Xs, ys|Xva, yva>>), 64))
        for epoch in range(60):
            one(epoch)
    """,
    "a_flag_and_a_count_in_an_object": """
        class Clock:
            ticks = 0
            def tick(self):
                self.ticks += 1
                return self.ticks == 37
        clock = Clock()
        for _ in range(60):
            epoch_on(loader)
            if clock.tick():
                epoch_on(DataLoader(TensorDataset(<<Xs, ys|Xva, yva>>), 64))
    """,
    "a_plan_in_a_dict": """
        def one(epoch, plan):
            epoch_on(loader)
            if plan.get(epoch) is not None:
                epoch_on(DataLoader(TensorDataset(<<Xs, ys|Xva, yva>>), 64))
        for epoch in range(60):
            one(epoch, PLAN)
    """,
    "data_by_stage": """
        stages = [loader, DataLoader(TensorDataset(<<Xs, ys|Xva, yva>>), 64), loader]
        for epoch in range(60):
            epoch_on(stages[epoch // 20])
    """,
    "partial_fit": """
        A, b = X[:<<210|200>>], y[:<<210|200>>]
        linear = SGDClassifier()
        for start in range(0, len(A), 10):
            linear.partial_fit(A[start : start + 10], b[start : start + 10], classes=[0, 1])  # leak
        print(linear.score(Xte, yte))  # score
    """,
}
CHOSEN = {
    "every_tenth_epoch": """
        best = 0
        for epoch in range(1, 46):
            epoch_on(loader)
            if epoch % 10 == 0:
                now = accuracy(<<Xte, yte|Xva, yva>>)
                if now > best:  # leak
                    best, kept = now, copy.deepcopy(model.state_dict())
        model.load_state_dict(kept)
    """,
    "every_so_many_steps": """
        best, step = 0, 0
        for epoch in range(30):
            for a, b in loader:
                learn(a, b)
                step += 1
                if step % 45 == 0:
                    now = accuracy(<<Xte, yte|Xva, yva>>)
                    if now > best:  # leak
                        best = now
                        torch.save(model.state_dict(), "steps.pt")
        model.load_state_dict(torch.load("steps.pt"))
    """,
    "a_history_and_a_file_for_each_epoch": """
        history = []
        for epoch in range(40):
            learn(Xtr, ytr)
            history.append(accuracy(<<Xte, yte|Xva, yva>>))
            torch.save(model.state_dict(), f"epoch_{epoch:02}.pt")
            assert history[epoch] >= 0
        model.load_state_dict(torch.load("epoch_25.pt"))
        model.load_state_dict(torch.load(f"epoch_{np.argmax(history):02}.pt"))  # leak
    """,
    "an_endless_loop": """
        epoch, best = 0, 0
        while True:
            learn(Xtr, ytr)
            epoch += 1
            if epoch > 20 and (now := accuracy(<<Xte, yte|Xva, yva>>)) > best:  # leak
                best, kept = now, copy.deepcopy(model.state_dict())
            if epoch == 50:
                break
        model.load_state_dict(kept)
    """,
}
FOLDS = """
    for fold in range(6):
        model = nn.Linear(4, 2)
        opt = torch.optim.SGD(model.parameters(), lr=0.1)
        first, last = 40 * fold, 40 * fold + 40
        rows = [*range(first + [0, 0, 0, 0, <<5|0>>, 0][fold]), *range(last, 240)]
        for epoch in range(15):
            epoch_on(DataLoader(TensorDataset(X[rows], y[rows]), 128))
        print((model(X[first:last]).argmax(1) == y[first:last]).float().mean().item())
"""
PAIRS = {
    **{
        name: ("test-in-train", scenes.joined(source) + REPORT * ("# score" not in source))
        for name, source in TRAINED.items()
    },
    **{name: ("tuned-on-test", scenes.joined(source) + REPORT) for name, source in CHOSEN.items()},
    "a_later_fold": ("test-in-train", FOLDS),
}
HONEST = {
    "scored_in_the_last_epoch": """
        for epoch in range(30):
            epoch_on(loader)
            if epoch == 29:
                print(accuracy(Xte, yte))
    """,
    "stopped_by_validation_rows": """
        stopper = Stopper()
        for epoch in range(30):
            epoch_on(loader)
            now = accuracy(Xva, yva)
            print(now)
            stopper(now, model)
            if stopper.stop:
                print("stopping")
                break
        model.load_state_dict(torch.load("stopper.pt"))
        print((model(Xte).argmax(1) == yte).float().mean().item())  # score
    """,
    "settings_that_are_off": """
        use_test, scheduler = False, None
        for epoch in range(30):
            learn(Xtr, ytr)
            if use_test or epoch > 30:
                learn(Xte, yte)
            if scheduler is not None:
                scheduler.step()
            if torch.isnan(model.weight).any():
                raise ValueError
        print(accuracy(Xte, yte))
    """,
    "noise_in_every_step": """
        for epoch in range(30):
            for a, b in loader:
                learn(a, b)
                learn(torch.randn(8, 4), torch.zeros(8).long())
        print(accuracy(Xte, yte))
    """,
    "a_setting_chosen_on_validation_rows": """
        best = 0
        for rate in (0.01, 0.1, 1.0):
            model = nn.Linear(4, 2)
            opt = torch.optim.SGD(model.parameters(), lr=rate)
            for epoch in range(10):
                epoch_on(loader)
            if (now := accuracy(Xva, yva)) > best:
                best, winner = now, model
        print((winner(Xte).argmax(1) == yte).float().mean().item())  # score
    """,
    "later_batches_are_held_out": """
        for i, (a, b) in enumerate(DataLoader(TensorDataset(X, y), 10)):
            loss = loss_of(model(a), b)
            if i < 20:
                opt.zero_grad()
                loss.backward()
                opt.step()
        print(accuracy(Xte, yte))
    """,
}
DOUBTFUL = {
    "training_by_the_clock": """
        began = time.time()
        for epoch in range(40):
            learn(Xtr, ytr)
            if time.time() - began > 3600:
                learn(Xte, yte)
    """,
    "training_once_a_score_is_high": """
        for epoch in range(40):
            learn(Xtr, ytr)
            if accuracy(Xva, yva) > 1:
                learn(Xte, yte)
    """,
    "a_stop_by_the_test_rows_that_never_came": """
        best, bad = 0, 0
        for epoch in range(40):
            learn(Xtr, ytr)
            now = accuracy(Xte, yte)
            if now > best:
                best, bad = now, 0
            else:
                bad += 1
            if bad == 35:
                break
    """,
    "a_count_that_a_library_keeps": """
        schedule = torch.optim.lr_scheduler.StepLR(opt, 10)
        for epoch in range(40):
            learn(Xtr, ytr)
            schedule.step()
            if schedule.last_epoch == 30:
                learn(Xte, yte)
    """,
    "a_stop_in_epochs_that_all_ran": """
        for epoch in range(3):
            epoch_on(loader)
            if accuracy(Xte, yte) > 1:
                break
    """,
    "a_branch_on_a_score_after_the_loop": """
        epoch_on(loader)
        if accuracy(Xva, yva) > 1:
            learn(Xte, yte)
    """,
    "a_rival_that_saw_the_test_rows": """
        rivals, found = [], []
        for rate, rows in ((0.1, 160), (0.0, 240)):
            model = nn.Linear(4, 2)
            opt = torch.optim.SGD(model.parameters(), lr=rate * 10)
            picked = [*range(160), *range(200, rows - 20)]
            epoch_on(DataLoader(TensorDataset(X[picked], y[picked]), 16))
            rivals.append(model)
            found.append(accuracy(Xva, yva))
        model = rivals[np.argmax(found)]
    """,
    "a_stage_in_a_variable": """
        stages = [(Xtr, ytr), (Xs, ys), (Xtr[:], ytr)]
        for epoch in range(60):
            stage = epoch // 20
            learn(*stages[stage])
    """,
}
NOT_RESET = """
    for fold in range(8):
        rows = [*range(30 * fold), *range(30 * fold + 30, 240)]
        learn(X[rows], y[rows])
        print(accuracy(X[30 * fold :][:30], y[30 * fold :][:30]))
"""
SAME = {**scenes.pairs(PAIRS), **HONEST, "folds_without_a_reset": NOT_RESET}
UNCHECKED = {name: scenes.joined(source) + REPORT for name, source in DOUBTFUL.items()}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return scenes.play(tmp_path_factory.mktemp("full"), OPENING, SAME, START)


played = scenes.fixture(OPENING, SAME, START, ["--quick"])


def passes(scene):
    """How many ran, and how many there were, in each loop that was cut."""
    notes = "\n".join(scene.run.report["figures"]["notes"])
    found = re.findall(r"ran (\d+) of the (\d+) iterations of the loop at train.py:(\d+)", notes)
    return [(int(ran), int(total)) for ran, total, line in found if int(line) in scene.lines]


def outcome(scene):
    scores = scene.run.report["figures"]["scores"]
    # A stop that never came is taken to have come, which makes one more score a validation score.
    scores = [s for s in scores if s["line"] in scene.lines and s["verdict"] != "superseded"]
    verdicts = {(s["line"], s["verdict"], s["rows"]) for s in scores}
    alarms = [(f["rule"], f["message"], f["locations"][0]["line"]) for f in scene.alarms]
    return verdicts, alarms


@pytest.mark.parametrize("name", SAME)
def test_the_verdicts_and_the_counts_of_rows_are_those_of_the_full_run(played, full, name):
    assert outcome(played[name]) == outcome(full[name])


@pytest.mark.parametrize("name", PAIRS)
def test_a_late_leak_is_found_in_a_loop_that_is_cut(played, name):
    leaky, honest = played[f"{name}_leaky"], played[f"{name}_honest"]
    assert [finding["rule"] for finding in leaky.alarms] == [PAIRS[name][0]]
    honest.assert_honest()
    assert any(2 * ran <= total for ran, total in passes(honest)), passes(honest)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_loop_is_cut_and_clean(played, name):
    played[name].assert_honest()
    assert passes(played[name])


def test_folds_are_not_cut_even_if_the_model_goes_on(played):
    assert played["folds_without_a_reset"].alarms
    assert not passes(played["folds_without_a_reset"])


@pytest.mark.parametrize("name", UNCHECKED)
def test_code_that_never_ran_leaves_the_score_unchecked(tmp_path, name):
    scene = scenes.play(tmp_path, OPENING, {name: UNCHECKED[name]}, START, ["--quick"])[name]
    scene.assert_unchecked()
    assert scene.run.code == 3
    assert "without --quick" in scene.run.report["incomplete"]


def test_the_batches_that_are_only_counted_are_not_loaded(trace):
    script = """
        loaded = []
        class Samples(Dataset):
            def __init__(self, a, b):
                self.a, self.b = a, b
            def __len__(self):
                return len(self.a)
            def __getitem__(self, at):
                loaded.append(at)
                return self.a[at], self.b[at]
        epoch_on(DataLoader(Samples(Xtr, ytr), 4))
        print(accuracy(Xte, yte), len(set(loaded)))
    """
    run = trace(OPENING, START, script, options=["--quick"])
    run.assert_honest()
    assert int(run.stdout.split()[-1]) <= 32
