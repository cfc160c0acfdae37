"""PyTorch training loops, each leaky one beside its honest twin."""

import pytest

SETUP = """
import copy
import numpy as np, torch
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset, SubsetRandomSampler, TensorDataset
torch.manual_seed(0)
X, y = make_classification(n_samples=120, n_features=5, flip_y=0.2, random_state=0)
X, y = torch.tensor(X, dtype=torch.float32), torch.tensor(y)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(5, 8), nn.Linear(8, 2)
    def forward(self, x):
        return self.head(torch.relu(self.body(x)))

def epoch(net, optimiser, batches):
    total = 0.0
    for xb, yb in batches:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(net(xb), yb)
        total += loss.item() * len(yb)
        loss.backward()  # leak
        optimiser.step()
    return total

def accuracy(net, batches):
    with torch.no_grad():
        return sum((net(xb).argmax(1) == yb).sum().item() for xb, yb in batches) / 30

net = Net()
optimiser = torch.optim.Adam(net.parameters(), 0.05)
"""
LOADERS = """
train, val, test = (DataLoader(TensorDataset(X[s], y[s]), 16, shuffle=True)
                    for s in (slice(60), slice(60, 90), slice(90, None)))
"""
FINAL = "print(accuracy(net, test))"

STEERING = {
    "checkpoint file": """
        best = -1
        for _ in range(4):
            print(epoch(net, optimiser, train))
            score = accuracy(net, by)
            if score > best:  # leak
                best = score
                torch.save({"model": net.state_dict(), "score": score}, "best.pt")
        net = Net()
        net.load_state_dict(torch.load("best.pt")["model"])
        """,
    "cloned state": """
        best = -1
        for _ in range(4):
            epoch(net, optimiser, train)
            if (score := accuracy(net, by)) >= best:  # leak
                best, state = score, {k: v.cpu().clone() for k, v in net.state_dict().items()}
        net.load_state_dict(state)
        """,
    "copied model": """
        models, scores = [], []
        for _ in range(4):
            epoch(net, optimiser, train)
            models.append(copy.deepcopy(net))
            scores.append(accuracy(net, by))
        net = models[int(np.argmax(scores))]  # leak
        """,
    "early stopping": """
        class Stopper:
            best, waited, stop = None, 0, False
            def __call__(self, score):
                if self.best is None or score > self.best + 0.5:  # leak
                    self.best, self.waited = score, 0
                else:
                    self.waited += 1
                    self.stop = self.waited >= 2
        stopper = Stopper()
        for _ in range(9):
            epoch(net, optimiser, train)
            stopper(accuracy(net, by))
            if stopper.stop:
                break
        """,
    "plateau": """
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "max", patience=0)
        for _ in range(4):
            epoch(net, optimiser, train)
            scheduler.step(accuracy(net, by))  # leak
        """,
}


@pytest.mark.parametrize("steering", STEERING)
def test_training_must_not_be_steered_by_the_test_rows(trace, steering):
    trace(SETUP, LOADERS, "by = test", STEERING[steering], FINAL).assert_leaks("tuned-on-test")
    trace(SETUP, LOADERS, "by = val", STEERING[steering], FINAL).assert_honest()


def test_a_plateau_of_the_training_loss_is_no_leak(trace):
    loop = """
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser)
    for _ in range(3):
        print(loss := epoch(net, optimiser, train))
        scheduler.step(loss)
    """
    run = trace(SETUP, LOADERS, loop, FINAL)
    run.assert_honest()
    assert run.verdicts == ["training", "clean"]


OWN = """
class Rows(Dataset):
    def __init__(self, positions):
        self.X, self.y, self.positions = X, y, list(positions)
    def __len__(self):
        return len(self.positions)
    def __getitem__(self, i):
        return self.X[self.positions[i]], int(self.y[self.positions[i]])
class Part(Dataset):
    def __init__(self, positions):
        self.X, self.y = X[positions], y[positions]
    def __len__(self):
        return len(self.y)
    def __getitem__(self, i):
        return self.X[i], self.y[i]
whole = TensorDataset(X, y)
"""


@pytest.mark.parametrize(
    "loader",
    [
        "DataLoader(Subset(whole, rows), 16, shuffle=True)",
        "DataLoader(whole, 16, sampler=SubsetRandomSampler(rows))",
        "DataLoader(Rows(rows), 16, shuffle=True)",
        "DataLoader(Part(rows), 16, shuffle=True, num_workers=1, persistent_workers=True)",
        "DataLoader(list(zip(X[rows], y[rows])), 16)",
        "list(zip(X[rows].split(16), y[rows].split(16)))",
    ],
)
def test_the_rows_of_every_batch_are_known(trace, loader):
    script = f"""
    def batches(rows):
        return {loader}  # leak
    train, test = batches(list(range(END))), batches(list(range(90, 120)))
    for _ in range(2):
        epoch(net, optimiser, train)
    """
    trace(SETUP, OWN, "END = 90", script, FINAL).assert_honest()
    leaky = trace(SETUP, OWN, "END = 100", script, FINAL)
    leaky.assert_no_fault()
    assert [(f["rule"], f["evidence"]["rows"]) for f in leaky.alarms] == [("test-in-train", 10)]


@pytest.mark.parametrize(
    "step",
    [
        "optimiser.step()",
        "for p in net.parameters(): p.data.sub_(0.1 * p.grad)",
        "scheduler.optimizer.step(); scheduler.step()",
    ],
)
def test_a_scaler_reaches_a_full_batch_loop(trace, step):
    script = f"""
    X = (X - X[:END].mean(0)) / X[:END].std(0)  # leak
    scheduler = torch.optim.lr_scheduler.StepLR(optimiser, 2)
    for _ in range(3):
        net.zero_grad()
        loss = nn.CrossEntropyLoss()(net.forward(X[:90]), y[:90])
        print(loss)
        loss.backward()
        {step}
    print(accuracy_score(y[90:], torch.max(net(X[90:]), 1)[1].detach().numpy()))
    """
    trace(SETUP, "END = 120", script).assert_leaks("fit-on-test")
    trace(SETUP, "END = 90", script).assert_honest()


def test_bare_tensors_are_a_model_too(trace):
    script = """
    X, y = X / X[:END].abs().max(), y.float()  # leak
    w = torch.zeros(5, requires_grad=True)
    for _ in range(3):
        ((X[:90] @ w - y[:90]) ** 2).mean().backward()
        with torch.no_grad():
            w -= 0.1 * w.grad
            w.grad.zero_()
    print(((X[90:] @ w - y[90:]) ** 2).mean().item())
    """
    trace(SETUP, "END = 120", script).assert_leaks("fit-on-test")
    trace(SETUP, "END = 90", script).assert_honest()


def test_a_model_must_be_reset_between_folds_even_if_no_mean_is_taken(trace):
    folds = """
    for fold in range(3):
        RESET
        held = torch.arange(120) % 3 == fold
        epoch(net, optimiser, [(X[~held], y[~held])])
        print(accuracy(net, [(X[held], y[held])]))
    """
    trace(SETUP, folds.replace("RESET", "pass")).assert_leaks("test-in-train")
    reset = "net.apply(lambda m: m.reset_parameters() if isinstance(m, nn.Linear) else None)"
    trace(SETUP, folds.replace("RESET", reset)).assert_honest()


def test_gradients_that_are_never_applied_are_no_training(trace):
    saliency = "nn.functional.cross_entropy(net(X[90:]), y[90:]).backward()"
    train = "epoch(net, optimiser, train)"
    trace(SETUP, LOADERS, train, saliency, train, FINAL).assert_honest()


def test_windows_cut_by_a_data_set_must_not_be_shuffled(trace):
    script = """
    series = torch.randn(200).cumsum(0)
    class Windows(Dataset):
        def __len__(self):
            return len(self.series) - 5
        def __getitem__(self, i):
            return self.series[i : i + 5], (self.series[i + 5] > 0).long()
    windows = Windows()
    windows.series = series
    sides = order[:150], order[150:]
    train, test = (DataLoader(Subset(windows, rows), 16) for rows in sides)  # leak
    for _ in range(2):
        epoch(net, optimiser, train)
    """
    trace(SETUP, "order = list(range(195))", script, FINAL).assert_honest()
    leaky = trace(SETUP, "order = torch.randperm(195).tolist()", script, FINAL)
    leaky.assert_leaks("test-in-train")


def test_torchmetrics_accumulate_their_batches(trace):
    script = """
    import torchmetrics
    epoch(net, optimiser, train)
    metric = torchmetrics.Accuracy("multiclass", num_classes=2)
    for loader in (train, test):
        RESET
        for xb, yb in loader:
            metric.update(net(xb), yb)
    print(metric.compute())
    """
    trace(SETUP, LOADERS, script.replace("RESET", "metric.reset()")).assert_honest()
    leaky = trace(SETUP, LOADERS, script.replace("RESET", "pass"))
    assert [f["rule"] for f in leaky.alarms] == ["test-in-train"]


def test_the_log_of_a_stopped_training_is_no_test_score(trace):
    loop = """
    last = -1
    for _ in range(9):
        epoch(net, optimiser, train)
        print(score := accuracy(net, val))
        if score < last + 0.5:  # leak
            break
        last = score
    """
    alone = trace(SETUP, LOADERS, loop)
    alone.assert_leaks("tuned-on-test")
    assert alone.alarms[0]["severity"] == "warning"
    trace(SETUP, LOADERS, loop, FINAL).assert_honest()


def test_copies_are_laid_at_the_split_and_not_at_the_loader(trace, tmp_path):
    rows = [f"{i * 0.37 % 1},{i * 0.11 % 1},{i},{i % 7},{i % 5},{i % 2}" for i in range(120)]
    (tmp_path / "rows.csv").write_text("\n".join(["a,b,c,d,e,label", *rows, *rows[:60]]))
    script = """
    import pandas as pd
    rows = torch.tensor(pd.read_csv("rows.csv").to_numpy()).float()
    data = TensorDataset(rows[:, :5], rows[:, 5].long())
    fitted, held = torch.utils.data.random_split(data, [120, 60])  # split
    epoch(net, optimiser, DataLoader(fitted, 16))
    print(accuracy(net, DataLoader(held, 16)))
    """
    run = trace(SETUP, script)
    (finding,) = run.alarms
    assert finding["rule"] == "duplicate-rows"
    assert {finding["locations"][0]["line"]} == run.lines("split")


@pytest.mark.parametrize("on", ["val", "test"])
def test_a_temperature_is_a_calibration_and_trains_no_network(trace, on):
    script = f"""
    epoch(net, optimiser, train)
    logits, truth = (torch.cat(each) for each in zip(*[(net(a).detach(), b) for a, b in {on}]))
    heat = nn.Parameter(torch.ones(1))
    cooler = torch.optim.Adam([heat])
    for _ in range(20):
        nn.functional.cross_entropy(logits / heat, truth).backward()  # heat
        cooler.step()
    print(nn.functional.cross_entropy(net(X[90:]) / heat, y[90:]).item())
    """
    run = trace(SETUP, LOADERS, script)
    if on == "val":
        run.assert_honest()
    else:
        (finding,) = run.alarms
        assert finding["message"].startswith("the calibration was fitted on 30 of the 30 rows")
        assert {finding["locations"][0]["line"]} == run.lines("heat")


@pytest.mark.parametrize(("end", "verdict"), [(90, "clean"), (100, "leaked")])
def test_averaged_weights_have_learned_what_the_model_has(trace, end, verdict):
    script = f"""
    mean = torch.optim.swa_utils.AveragedModel(net)
    epoch(net, optimiser, DataLoader(TensorDataset(X[:{end}], y[:{end}]), 16))
    mean.update_parameters(net)
    print(accuracy(mean, test))
    """
    assert trace(SETUP, LOADERS, script).verdicts == [verdict]


def test_a_data_set_that_is_only_iterated_is_unchecked(trace):
    script = """
    class Stream(torch.utils.data.IterableDataset):
        def __init__(self, rows):
            self.rows = rows
        def __iter__(self):
            return zip(X[self.rows], y[self.rows])
    print(epoch(net, optimiser, DataLoader(Stream(slice(90)), 16)))
    print(accuracy(net, DataLoader(Stream(slice(90, None)), 16)))
    """
    run = trace(SETUP, script)
    run.assert_no_fault()
    assert (run.verdicts, run.alarms) == (["training", "unchecked"], [])


@pytest.mark.parametrize("workers", [0, 1])
def test_windows_of_a_data_set_are_followed_wherever_they_are_cut(trace, workers):
    script = f"""
    class Windows(Dataset):
        def __init__(self, series):
            self.series = series
        def __len__(self):
            return len(self.series) - 5
        def __getitem__(self, at):
            return self.series[at : at + 5], (self.series[at + 5] > 0).long()
    series = torch.randn(400)
    epoch(net, optimiser, DataLoader(Windows(series[:260]), 128, num_workers={workers}))
    print(accuracy(net, DataLoader(Windows(series[260:]), 128, num_workers={workers})))
    """
    run = trace(SETUP, script)
    run.assert_no_fault()
    assert (run.verdicts, run.alarms) == (["clean"], [])


def test_tensors_whose_values_cannot_be_read_are_no_fault(trace):
    dry_run = """
    ghost, rows = Net().to("meta"), X.to("meta")[torch.arange(8, device="meta")]
    (ghost(rows).argmax(1) == y[:8].to("meta")).sum()
    epoch(net, optimiser, train)
    """
    trace(SETUP, LOADERS, dry_run, FINAL).assert_honest()
