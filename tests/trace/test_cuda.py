"""PyTorch on a GPU. These tests skip where there is none."""

import subprocess
import sys

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SETUP = """
import numpy as np, torch
from sklearn.metrics import accuracy_score
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
X = torch.randn(900, 5)
y = (X[:, 0] + torch.randn(900) > 0).long()
net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2)).cuda()
optimiser = torch.optim.Adam(net.parameters(), 0.01)

def step(x, truth):
    optimiser.zero_grad()
    loss = F.cross_entropy(net(x), truth)
    loss.backward()
    optimiser.step()
    return loss.detach()

@torch.no_grad()
def accuracy(rows):
    return accuracy_score(y[rows].cpu(), net(X[rows].to("cuda")).argmax(1).cpu().numpy())

def loader(rows, **options):
    return DataLoader(TensorDataset(X[rows], y[rows]), 8, shuffle=True, **options)
"""
END = """
print(accuracy(slice(700, None)))
print(torch.cuda.max_memory_allocated(), torch.rand(1, device="cuda").item())
"""

TRAINING = {
    "pinned batches from workers": """
        total = 0
        for xb, yb in loader(slice(end), num_workers=2, pin_memory=True):
            total += step(xb.to("cuda", non_blocking=True), yb.cuda())
        print(total.item())
        """,
    "data and positions on the device": """
        X, y = X.cuda(), y.cuda()
        for batch in torch.randperm(end, device="cuda").split(8):
            step(X[:end][batch], y[:end][batch])
        """,
    "a mask on the device": """
        X, y = X.cuda(), y.cuda()
        mask = torch.arange(900, device="cuda") < end
        for _ in range(40):
            step(X[mask], y[mask])
        """,
    "mixed precision and a fused optimiser": """
        optimiser = torch.optim.AdamW(net.parameters(), 0.01, fused=True)
        scaler = torch.amp.GradScaler()
        for xb, yb in loader(slice(end)):
            with torch.autocast("cuda"):
                loss = F.cross_entropy(net(xb.cuda()), yb.cuda())
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
        """,
    "a parallel wrapper and a file": """
        net = nn.DataParallel(net)
        for xb, yb in loader(slice(end)):
            step(xb.cuda(), yb.cuda())
        torch.save(net.module.state_dict(), "net.pt")
        net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2)).cuda()
        net.load_state_dict(torch.load("net.pt", map_location="cpu"))
        """,
}


def assert_same_as_plain(run, folder):
    """The output includes the peak of the device's memory, and its next random number."""
    plain = subprocess.run([sys.executable, "train.py"], cwd=folder, capture_output=True, text=True)
    assert run.stdout == plain.stdout, plain.stderr


@pytest.mark.parametrize("name", TRAINING)
def test_training_on_the_training_rows_is_honest(trace, tmp_path, name):
    run = trace(SETUP, "end = 700", TRAINING[name], END)
    run.assert_honest()
    assert_same_as_plain(run, tmp_path)


@pytest.mark.parametrize("name", TRAINING)
def test_training_on_some_test_rows_is_found(trace, name):
    run = trace(SETUP, "end = 740", TRAINING[name], END)
    run.assert_no_fault()
    found = [(f["rule"], f["evidence"]["rows"], f["evidence"]["of"]) for f in run.alarms]
    assert found == [("test-in-train", 40, 200)], run.stderr


def test_a_checkpoint_chosen_by_a_score_that_stays_on_the_device_is_found(trace):
    choosing = """
        best, test = 0, (X[700:].cuda(), y[700:].cuda())
        for _ in range(4):
            for xb, yb in loader(slice(700)):
                step(xb.cuda(), yb.cuda())
            score = (net(test[0]).argmax(1) == test[1]).float().mean()
            if score > best:  # leak
                best, state = score, {k: v.cpu() for k, v in net.state_dict().items()}
        net.load_state_dict(state)
        """
    trace(SETUP, choosing, END).assert_leaks("tuned-on-test")


def test_a_captured_graph_runs_the_same_and_its_training_is_unchecked(trace, tmp_path):
    capturing = """
        optimiser = torch.optim.Adam(net.parameters(), 0.01, capturable=True)
        x, truth, order = X[:8].cuda(), y[:8].cuda(), torch.arange(8, device="cuda")
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step(x, truth)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step(x[order], truth[order])
            right = (net(x).argmax(1) == truth).sum()
        for at in range(0, 736, 8):
            x.copy_(X[at : at + 8]), truth.copy_(y[at : at + 8])
            graph.replay()
        """
    run = trace(SETUP, capturing, END)
    run.assert_no_fault()
    assert run.verdicts == ["unchecked"], run.stderr
    assert_same_as_plain(run, tmp_path)
