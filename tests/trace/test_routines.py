"""Training steps that run without lineage must change nothing in the report."""

import textwrap

import pytest

from tests.trace.harness import trace

SETUP = """
import copy, itertools, os
import numpy as np, torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, TensorDataset
from caulk.tracer.routines import PACE
exec('''
from torch.optim.optimizer import register_optimizer_step_post_hook
idle = []
register_optimizer_step_post_hook(lambda *_: idle.append(PACE.is_idle()))
PACE.wait = float("inf") if os.path.basename(os.getcwd()) == "traced" else PACE.wait
''')
torch.manual_seed(0), np.random.seed(0)
X = torch.randn(700, 5)
y = (torch.rand(700) < 0.5).long()
X_train, y_train, X_test, y_test = X[:603], y[:603], X[603:], y[603:]
loader = DataLoader(TensorDataset(X_train, y_train), 4, shuffle=True)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(5, 8), nn.Linear(8, 2)
    def forward(self, x):
        return self.head(torch.relu(self.body(x)))

net = Net()
optimiser = torch.optim.SGD(net.parameters(), 0.05)

def accuracy(x, truth):
    return (net(x).argmax(1) == truth).float().mean().item()

def step(x, truth):
    optimiser.zero_grad()
    loss = F.cross_entropy(net(x), truth)
    loss.backward()
    optimiser.step()
    return loss.item()
"""
END = """
print(accuracy(X_test, y_test))
print(sum(idle) / len(idle))
"""

HONEST = {
    "counters": """
        for epoch in range(2):
            total, correct = 0.0, 0
            for i, data in enumerate(loader):
                xb, yb = data
                xb = xb.float().view(-1, 5) * 2
                optimiser.zero_grad()
                out = net(xb)
                loss = F.cross_entropy(out, yb)
                loss.backward()
                optimiser.step()
                total += loss.item() * xb.size(0)
                _, predicted = torch.max(out.data, 1)
                correct += (predicted == yb).sum().item()
            print(total / 603, correct / 603)
        """,
    "a log of the current batch": """
        total = 0.0
        for i, (xb, yb) in enumerate(loader):
            xb = xb + 1
            total += step(xb, yb)
            if i % 25 == 24:
                print(total / 25, accuracy(xb, yb))
                total = 0.0
        """,
    "a log between the loss and its gradient": """
        total = 0.0
        for i, (xb, yb) in enumerate(loader):
            loss = F.cross_entropy(net(xb * 2), yb)
            if i % 30 == 29:
                print(loss.item())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(total)
        """,
    "a meter, a table and a list": """
        class Meter:
            total = count = 0
            def add(self, value):
                self.total += value
                self.count += 1
                self.mean = self.total / self.count
        meter, table, losses = Meter(), {"loss": 0.0}, []
        for xb, yb in loader:
            meter.add(step(xb, yb))
            table["loss"] += accuracy(xb, yb)
            losses.append(F.cross_entropy(net(xb), yb).item())
        print(meter.mean, table["loss"], np.mean(losses))
        """,
    "an evaluation inside the step's own function": """
        def run(i, batch):
            loss = step(batch["x"], batch["y"])
            if i % 40 == 39:
                print(accuracy(X_test, y_test), accuracy(batch["x"], batch["y"]))
            return loss, i
        total = 0
        for i, (xb, yb) in enumerate(loader):
            loss, _ = run(i, {name: each + 0 for name, each in [("x", xb), ("y", yb)]})
            total += loss
        print(total)
        """,
    "a rare branch in the network": """
        def rescaled(x):
            return x * 1.0
        class Moody(Net):
            calls = 0
            def forward(self, x):
                self.calls += 1
                return super().forward(rescaled(x) if self.calls % 37 == 0 else x)
        net, total = Moody(), 0
        optimiser = torch.optim.SGD(net.parameters(), 0.05)
        for xb, yb in loader:
            total += step(xb, yb)
        print(total)
        """,
    "positions that are shuffled in place": """
        order, total = np.arange(603), 0
        for _ in range(120):
            np.random.shuffle(order)
            total += step(X_train[order[:3]], y_train[order[:3]])
        print(total)
        """,
    "a generator of slices": """
        def batches(x, truth):
            for at in range(0, len(x), 4):
                yield x[at : at + 4] * 2, truth[at : at + 4]
        total = 0
        for xb, yb in batches(X_train, y_train):
            total += step(xb, yb)
        print(total)
        """,
    "a generator round the loader": """
        def moved(batches):
            for i, (x, truth) in enumerate(batches):
                x = x * 2
                if i % 45 == 44:
                    print("still going")
                yield x, truth
        print(sum(step(xb, yb) for xb, yb in moved(loader)))
        """,
    "a count of steps": """
        batches, steps, total = iter(loader), 0, 0
        while steps < 110:
            xb, yb = next(batches)
            total += step(xb, yb)
            steps += 1
        print(total)
        """,
    "an early end": """
        total = 0
        try:
            for i, (xb, yb) in enumerate(loader):
                total += step(xb, yb)
                1 / (i - 100)
        except ZeroDivisionError:
            print(total)
        """,
    "all rows at every step": """
        for _ in range(100):
            loss = step(X_train, y_train)
        print(loss)
        """,
    "a data set of the user's": """
        class Rows(Dataset):
            def __init__(self, x, truth):
                self.x, self.truth = x, truth
            def __len__(self):
                return len(self.x)
            def __getitem__(self, at):
                return {"x": self.x[at], "y": self.truth[at]}
        total = 0
        for batch in DataLoader(Rows(X_train, y_train), 4, shuffle=True, num_workers=0):
            total += step(batch["x"], batch["y"])
        print(total)
        """,
    "clipping, a schedule and a progress bar": """
        from tqdm import tqdm
        schedule, total = torch.optim.lr_scheduler.StepLR(optimiser, 50), 0
        bar = tqdm(loader, disable=True)
        for xb, yb in bar:
            penalty = sum(p.abs().sum() for p in net.parameters())
            loss = F.cross_entropy(net(xb), yb) + 0.01 * penalty
            loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimiser.step(), schedule.step(), optimiser.zero_grad()
            total += loss.item()
            bar.set_description(f"{total:.3f}")
        print(total)
        """,
}

LEAKY = {
    "a few test rows, late in the only epoch": (
        "test-in-train",
        """
        for xb, yb in DataLoader(TensorDataset(X[:611], y[:611]), 4):
            step(xb, yb)
        """,
    ),
    "slices that run past the training rows": (
        "test-in-train",
        """
        X_train, y_train = X[:620], y[:620]
        for at in range(0, 620, 4):
            step(X_train[at : at + 4], y_train[at : at + 4])
        """,
    ),
    "one batch swapped for test rows": (
        "test-in-train",
        """
        extra = X_test[:9], y_test[:9]
        for i, batch in enumerate(loader):
            xb, yb = extra if i == 70 else batch
            step(xb, yb)
        """,
    ),
    "a second loader in the same loop": (
        "test-in-train",
        """
        more = DataLoader(TensorDataset(X_test[:20], y_test[:20]), 4)
        for xb, yb in itertools.chain(loader, more):
            step(xb, yb)
        """,
    ),
    "a checkpoint every few steps": (
        "tuned-on-test",
        """
        best = 0
        for i, (xb, yb) in enumerate(loader):
            step(xb, yb)
            if i % 30 == 29 and (score := accuracy(X_test, y_test)) > best:
                best, state = score, copy.deepcopy(net.state_dict())
        net.load_state_dict(state)
        """,
    ),
    "batches scaled by all rows": (
        "fit-on-test",
        """
        mean = X.mean(0)
        for xb, yb in loader:
            step(xb - mean, yb)
        """,
    ),
}

ALWAYS_TRACED = {
    "predictions that are collected": """
        found, truths = [], []
        for xb, yb in loader:
            step(xb, yb)
            found.extend(net(xb).argmax(1).tolist())
            truths.append(yb)
        print((torch.tensor(found) == torch.cat(truths)).float().mean())
        """,
    "a test score at every step": """
        scores = []
        for xb, yb in loader:
            step(xb, yb)
            scores.append(accuracy(X_test, y_test))
        print(max(scores))
        """,
    "a list of batches": """
        for xb, yb in [*loader, (X_test[:3], y_test[:3])]:
            step(xb, yb)
        """,
    "a stop on the loss": """
        for xb, yb in loader:
            if step(xb, yb) < 0:
                break
        """,
}


def both_ways(folder, loop):
    """The run as a user gets it, which must report what one with every step traced does."""
    runs = []
    for name in ("traced", "usual"):
        (folder / name).mkdir()
        runs.append(trace(folder / name, SETUP, textwrap.dedent(loop), END))
        runs[-1].assert_no_fault()
    traced, usual = runs
    *printed, idle_share = usual.stdout.splitlines()
    assert traced.stdout.splitlines() == [*printed, "0.0"]
    assert usual.report == traced.report
    return usual, float(idle_share)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_loop_is_mostly_left_idle_and_judged_the_same(tmp_path, name):
    run, idle_share = both_ways(tmp_path, HONEST[name])
    run.assert_honest()
    assert idle_share > 0.6


@pytest.mark.parametrize("name", LEAKY)
def test_a_leak_among_idle_steps_is_found_with_the_same_counts(tmp_path, name):
    rule, loop = LEAKY[name]
    run, idle_share = both_ways(tmp_path, loop)
    assert [finding["rule"] for finding in run.alarms] == [rule]
    assert idle_share > 0.6


@pytest.mark.parametrize("name", ALWAYS_TRACED)
def test_a_step_that_does_more_than_train_is_always_traced(tmp_path, name):
    assert both_ways(tmp_path, ALWAYS_TRACED[name])[1] == 0
