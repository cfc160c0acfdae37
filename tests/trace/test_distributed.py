"""PyTorch in several processes: the ranks of a job, and the workers of a loader."""

import sys
import textwrap

import pytest

from tests.trace.harness import Run
from tests.trace.processes import start
from tests.trace.projects import caulk, project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")

SETUP = """
import os, sys
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Subset, TensorDataset
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
LEAKS = "leaky" in sys.argv

def data(seed):
    torch.manual_seed(seed)
    X = torch.randn(120, 5)
    return X, (X.sum(1) + torch.randn(120) > 0).long()

def network():
    net = DistributedDataParallel(nn.Linear(5, 2))
    return net, torch.optim.SGD(net.parameters(), 0.1)

def hits(net, X, y):
    with torch.no_grad():
        return (net(X).argmax(1) == y).float().mean()
"""
# Each starts with a job's usual calls. With `LEAKS`, only rank 1 goes wrong where that can be.
JOBS = """
def with_a_sampler(rank):
    X, y = data(0)
    X = X - X[: 120 if LEAKS and rank else 80].mean(0)  # leak
    train, test = TensorDataset(X[:80], y[:80]), TensorDataset(X[80:], y[80:])
    loader = DataLoader(train, 16, sampler=DistributedSampler(train))
    net, optimiser = network()
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        for xb, yb in loader:
            loss = nn.functional.cross_entropy(net(xb), yb)
            shown = loss.detach().clone()
            dist.all_reduce(shown)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            print("loss", shown.item() / 2)  # training
    if rank == 0:
        print(hits(net.module, X[80:], y[80:]).item())  # score
        torch.save(net.module.state_dict(), "net.pt")
    dist.barrier()
    net = nn.Linear(5, 2)
    net.load_state_dict(torch.load("net.pt"))
    correct = total = 0
    for xb, yb in DataLoader(test, 16, sampler=DistributedSampler(test, shuffle=False)):
        correct += (net(xb).argmax(1) == yb).sum().item()
        total += len(yb)
    counts = torch.tensor([correct, total])
    dist.all_reduce(counts)
    if rank == 0:
        print((counts[0] / counts[1]).item())  # score

def with_shards_cut_by_hand(rank):
    X, y = data(1)
    first = 50 if LEAKS and rank else 40 * rank
    net, optimiser = network()
    for at in range(first, first + 40, 10):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(X[at : at + 10]), y[at : at + 10]).backward()  # leak
        optimiser.step()
    if rank == 0:
        print(hits(net.module, X[80:], y[80:]).item())  # score

def with_gradients_averaged_by_hand(rank):
    X, y = data(2)
    first = 50 if LEAKS and rank else 40 * rank
    net = nn.Linear(5, 2)
    optimiser = torch.optim.SGD(net.parameters(), 0.1)
    for at in range(first, first + 40, 10):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(X[at : at + 10]), y[at : at + 10]).backward()  # leak
        for each in net.parameters():
            dist.all_reduce(each.grad.data)
        optimiser.step()
    if rank == 0:
        print(hits(net, X[80:], y[80:]).item())  # score

def fitted(X, y):
    net, optimiser = network()
    nn.functional.cross_entropy(net(X), y).backward()
    optimiser.step()
    return net.module

def with_gathered_results(rank):
    X, y = data(3)
    net = fitted(X[rank:80:2], y[rank:80:2])
    own, labels = X[80 + rank :: 2], y[80 + rank :: 2].contiguous()
    own = own - (own if LEAKS and rank else X[:80]).mean(0)  # leak
    predicted = net(own).argmax(1)
    parts, truth = [torch.zeros_like(predicted) for _ in range(2)], torch.zeros(40).long()
    dist.all_gather(parts, predicted)
    dist.all_gather_into_tensor(truth, labels)
    results = [None, None]
    dist.all_gather_object(results, {"accuracy": hits(net, own, labels).item()})
    total = hits(net, own, labels)
    dist.reduce(total, 0, async_op=True).wait()
    if rank == 0:
        print((torch.cat(parts) == truth).float().mean().item())  # score
        print(sum(each["accuracy"] for each in results) / 2)  # score
        print(total.item() / 2)  # score

def with_a_broadcast_statistic(rank):
    X, y = data(4)
    centre, settings = torch.zeros(5), [None]
    if rank == 1:
        centre = X[: 120 if LEAKS else 80].mean(0)  # leak
        settings = [X[: 120 if LEAKS else 80].std().item()]  # leak
    dist.broadcast(centre, src=1)
    dist.broadcast_object_list(settings, src=1)
    X = (X - centre) / settings[0]
    net = fitted(X[rank:80:2], y[rank:80:2])
    if rank == 0:
        print(hits(net, X[80:], y[80:]).item())  # score

def main(rank, address=None):
    dist.init_process_group("gloo", address, rank=rank, world_size=2)
    with_a_sampler(rank)
    with_shards_cut_by_hand(rank)
    with_gradients_averaged_by_hand(rank)
    with_gathered_results(rank)
    with_a_broadcast_statistic(rank)
    dist.destroy_process_group()
"""
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def _verdicts(run, mark):
    """On each line that carries `mark`."""
    scores = run.report["figures"]["scores"]
    return [
        {each["verdict"] for each in scores if each["reported_at"]["line"] == line}
        for line in sorted(run.lines(mark))
    ]


def _assert_judged(run, twin):
    run.assert_no_fault()
    expected = {"leaked" if twin == "leaky" else "clean"}
    assert _verdicts(run, "score") == [expected] * len(run.lines("score")), run.stderr
    named = {finding["locations"][0]["line"] for finding in run.alarms}
    assert named == (run.lines("leak") if twin == "leaky" else set()), run.stderr
    assert all(each == {"training"} for each in _verdicts(run, "training")), run.stderr


@pytest.mark.parametrize("twin", ["leaky", "honest"])
def test_what_one_rank_learns_reaches_the_others_under_torchrun(tmp_path, twin):
    source = SETUP + JOBS + 'main(int(os.environ["RANK"]))'
    done = caulk(project(tmp_path, {"train.py": source}), "exec", *TORCHRUN, "train.py", twin)
    _assert_judged(Run(source, done.code, done.stdout, done.stderr, done.report), twin)


def test_checkpoints_of_spawned_ranks_are_judged_where_they_are_loaded(trace):
    script = """
    def main(rank, X, y):
        dist.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=2)
        for name, first in (("honest.pt", 40 * rank), ("leaky.pt", 50 * rank)):
            net, optimiser = network()
            rows = slice(first, first + 40)
            nn.functional.cross_entropy(net(X[rows]), y[rows]).backward()  # leak
            optimiser.step()
            if rank == 0:
                torch.save(net.module.state_dict(), name)
        dist.destroy_process_group()

    if __name__ == "__main__":
        X, y = data(0)
        torch.multiprocessing.spawn(main, (X, y), nprocs=2)
        net = nn.Linear(5, 2)
        net.load_state_dict(torch.load("honest.pt"))
        print(hits(net, X[80:], y[80:]).item())  # score
        net.load_state_dict(torch.load("leaky.pt"))
        print(hits(net, X[80:], y[80:]).item())  # score
    """
    run = trace(SETUP, script)
    run.assert_leaks("test-in-train")
    assert _verdicts(run, "score") == [{"clean"}, {"leaked"}], run.stderr


def test_what_comes_from_a_rank_that_is_out_of_sight_is_unchecked(trace):
    script = """
    def main(rank):
        if rank == 1:
            sys.modules["caulk.flow.session"].RUN.go_inert()
        dist.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=2)
        X, y = data(0)
        alone = nn.Linear(5, 2)
        for net in (alone, DistributedDataParallel(nn.Linear(5, 2))):
            nn.functional.cross_entropy(net(X[:80]), y[:80]).backward()
            torch.optim.SGD(net.parameters(), 0.1).step()
        print(hits(alone, X[80:], y[80:]).item())  # own
        total = hits(alone, X[80:], y[80:])
        dist.all_reduce(total)
        print(total.item())  # score
        print(hits(net, X[80:], y[80:]).item())  # score
        dist.destroy_process_group()
    torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
    """
    run = trace(SETUP, script)
    run.assert_no_fault()
    assert _verdicts(run, "own") == [{"clean"}], run.stderr
    assert _verdicts(run, "score") == [{"unchecked"}] * 2, run.stderr
    assert not run.alarms


@pytest.mark.parametrize(("seed", "verdict"), [("0", "clean"), ("rank", "unchecked")])
def test_ranks_must_split_alike_what_has_no_fingerprint(trace, seed, verdict):
    script = f"""
    class Images(Dataset):
        def __len__(self):
            return 60
        def __getitem__(self, at):
            return torch.randn(5), at % 2
    def main(rank):
        dist.init_process_group("gloo", f"file://{{os.getcwd()}}/meeting", rank=rank, world_size=2)
        torch.manual_seed({seed})
        train, test = torch.utils.data.random_split(Images(), [40, 20])
        net, optimiser = network()
        for xb, yb in DataLoader(train, 20, sampler=DistributedSampler(train)):
            nn.functional.cross_entropy(net(xb), yb).backward()
            optimiser.step()
        for xb, yb in DataLoader(test, 20):
            print(hits(net, xb, yb).item())  # score
        dist.destroy_process_group()
    torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
    """
    run = trace(SETUP, script)
    assert (_verdicts(run, "score"), run.alarms) == ([{verdict}], []), run.stderr


LOADERS = """
class Picked(Dataset):
    def __init__(self, X, y, rows, centre):
        self.X, self.y, self.rows, self.centre = X, y, rows, centre
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, at):
        row = self.rows[at]
        return self.X[row] - self.centre + torch.randn(5) / 100, self.y[row]

def score(train, test, **options):
    net = nn.Linear(5, 2)
    optimiser = torch.optim.SGD(net.parameters(), 0.1)
    loader = DataLoader(train, 8, shuffle=True, **options)  # rows
    for epoch in range(1 if "multiprocessing_context" in options else 2):
        for xb, yb in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(xb), yb).backward()
            optimiser.step()
    return nn.functional.cross_entropy(net(test[0]), test[1]).item()
"""


@pytest.mark.parametrize("twin", ["leaky", "honest"])
def test_workers_show_the_rows_and_statistics_of_their_samples(trace, tmp_path, twin):
    script = f"""
    LEAKS = {twin == "leaky"}
    X, y = data(0)
    train = Picked(X, y, list(range(10, 90) if LEAKS else range(80)), 0)
    print(score(train, (X[80:], y[80:]), num_workers=2))  # score
    X, y = data(1)
    centre = X[: 120 if LEAKS else 80].mean(0)  # leak
    train = Picked(X, y, list(range(80)), centre)
    print(score(train, (X[80:], y[80:]), num_workers=2, persistent_workers=True))  # score
    """
    run = trace(SETUP, LOADERS.replace("# rows", "# leak"), script)
    _assert_judged(run, twin)
    if twin == "honest":
        assert run.stdout == start(tmp_path, sys.executable, "train.py").stdout


def test_a_spawned_worker_shows_them_too(trace):
    script = """
    if __name__ == "__main__":
        X, y = data(0)
        train = Picked(X, y, list(range(80)), X.mean(0))  # leak
        print(score(train, (X[80:], y[80:]), num_workers=1, multiprocessing_context="spawn"))
    """
    trace(SETUP, LOADERS, script).assert_leaks("fit-on-test")


def test_workers_run_plain_once_their_samples_are_known(trace):
    script = """
    class Probed(Picked):
        def __getitem__(self, at):
            is_traced = sys.modules["caulk.flow.session"].RUN.active
            return self.X[self.rows[at]], is_traced
    loader = DataLoader(Probed(*data(0), list(range(40)), 0), 8, num_workers=1)
    for epoch in range(2):
        print(sum(int(traced.sum()) for _, traced in loader))
    """
    assert trace(SETUP, LOADERS, script).stdout.split() == ["40", "0"]


@pytest.mark.heavy
@pytest.mark.parametrize("twin", ["leaky", "honest"])
def test_a_trainer_shares_what_each_rank_was_given(tmp_path, twin):
    source = """
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(5, 2)
        def forward(self, X):
            return self.net(X)
        def training_step(self, batch):
            return nn.functional.cross_entropy(self(batch[0]), batch[1])
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    X, y = data(0)
    rank, model = int(os.environ["RANK"]), Model()
    first = 50 if LEAKS and rank else 40 * rank
    shard = TensorDataset(X[first : first + 40], y[first : first + 40])
    options = {"max_epochs": 1, "logger": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(devices=2, strategy="ddp", use_distributed_sampler=False, **options)
    trainer.fit(model, DataLoader(shard, 10))
    if rank == 0:
        print(hits(model, X[80:], y[80:]).item())  # score
    """
    source = SETUP + textwrap.dedent(source)
    done = caulk(project(tmp_path, {"train.py": source}), "exec", *TORCHRUN, "train.py", twin)
    run = Run(source, done.code, done.stdout, done.stderr, done.report)
    assert _verdicts(run, "score") == [{"leaked" if twin == "leaky" else "clean"}], run.stderr
