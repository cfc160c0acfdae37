"""Evaluations as the code of papers writes them."""

import numpy as np
import pytest
import scipy.io

from tests.trace import scenes

OPENING = """
import heapq, math
import numpy as np, scipy.io, torch
from sklearn.linear_model import LogisticRegression
from torch import nn
SEEDS = iter(range(1000))

def step(net, X, y, owner=None):
    optimiser = torch.optim.SGD((owner or net).parameters(), 0.5)
    optimiser.zero_grad()
    nn.functional.cross_entropy(net(X), y).backward()
    optimiser.step()
"""
START = """
torch.manual_seed(seed := next(SEEDS))
rng = np.random.default_rng(seed)
X, y = torch.randn(120, 4), torch.randint(5, (120,))
net = nn.Linear(4, 5)
"""
TRAINED = """
step(net, X[:<<100|80>>], y[:<<100|80>>])  # leak
"""
PAIRS = {
    "two figures in one format": (
        "test-in-train",
        TRAINED
        + """
right = (net(X[80:]).argmax(1) == y[80:]).sum().item()  # score
print("%f %f" % (right / 40, right * 2.5))
""",
    ),
    "attention by batches of matrices, outside a forward method": (
        "test-in-train",
        """
keys = torch.randn(3, 4)
def attend(some):
    steps = some[:, None, :].repeat(1, 6, 1)
    by_key = torch.softmax(keys @ steps.transpose(1, 2), -1) @ steps
    by_step = torch.softmax(steps @ steps.transpose(1, 2), -1) @ steps
    return net(by_key.mean(1) + by_step.mean(1))
step(attend, X[:<<100|80>>], y[:<<100|80>>], net)  # leak
print((attend(X[80:]).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "ranks found with where": (
        "test-in-train",
        TRAINED
        + """
order, truth, ranks = net(X[80:]).argsort(1).numpy(), y[80:], []
for at in range(40):
    ranks.append(np.where(order[at] == truth[at].item())[0][0] + 1)
print(np.mean(ranks))  # score
""",
    ),
    "predictions mapped through a lambda": (
        "test-in-train",
        TRAINED
        + """
chosen = list(map(lambda row: np.argmax(row), net(X[80:]).detach().numpy()))
print(np.mean(np.array(chosen) == y[80:].numpy()))  # score
""",
    ),
    "a buffer that every batch is copied into": (
        "test-in-train",
        """
buffer = torch.empty(1, 4)
buffer.resize_(<<100|80>>, 4).copy_(X[:<<100|80>>])  # leak
step(net, buffer, y[:<<100|80>>])
buffer.resize_(40, 4).copy_(X[80:])
print((net(buffer).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "samples last in a MATLAB file": (
        "test-in-train",
        """
loaded = scipy.io.loadmat("trials.mat")
X = torch.tensor(loaded["x"].transpose(2, 1, 0)).float().flatten(1)
y = torch.tensor(loaded["y"].T[0])
step(net, X[:<<100|80>>], y[:<<100|80>>])  # leak
print((net(X[80:]).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "the accuracy on all the rows that batches are drawn from": (
        "test-in-train",
        """
pairs = list(zip(X, y))
train, test = [pairs[at] for at in range(80)], [pairs[at] for at in range(80, 120)]
def accuracy(some):
    X, y = map(torch.stack, zip(*some))
    return (net(X).argmax(1) == y).float().mean().item()  # leak
for _ in range(3):
    batch = [train[at] for at in rng.permutation(len(train))[:16]]
    step(net, torch.stack([x for x, _ in batch]), torch.stack([y for _, y in batch]))
print(accuracy(<<pairs|train>>), accuracy(test))
""",
    ),
    "a forward method that is called by its name": (
        "test-in-train",
        """
class Attention(nn.Linear):
    def forward(self, x):
        words = x.reshape(-1, 2)
        return super().forward(words.relu().reshape(-1, 4))
net = Attention(4, 5)
step(net.forward, X[:<<100|80>>], y[:<<100|80>>], net)  # leak
print((net.forward(X[80:]).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "random projections of each row": (
        "test-in-train",
        """
turns = rng.normal(size=(24, 4, 1))
X = torch.tensor(np.stack([X.numpy()[:].dot(turn) for turn in turns], 2)).float()[:, 0, :4]
"""
        + TRAINED
        + """
print((net(X[80:]).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "word codes that are packed by hand": (
        "test-in-train",
        """
texts = [" ".join(rng.choice(list("abcdefghijklmnop"), 3)) + f" w{at}" for at in range(120)][:]
codes = {}
for text in texts:
    for word in text.split():
        if word not in codes:
            codes[word] = len(codes) + 1
coded = []
for text in texts:
    line = np.zeros(4)
    for at, word in enumerate(dict.fromkeys(text.split())):
        line[at] = codes[word]
    coded.append(line)
def packed(some):
    order, batch = np.arange(len(some)), np.zeros(4 * len(some))
    for at in range(len(some)):
        batch[4 * at : 4 * at + 4] = some[order[at]]
    return torch.tensor(batch).float().view(-1, 4)
optimiser = torch.optim.SGD(net.parameters(), 0.5)
nn.functional.cross_entropy(net(packed(coded[:<<100|80>>])), y[:<<100|80>>]).backward()  # leak
optimiser.step()
print((net(packed(coded[80:])).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "neighbours from an index": (
        "test-in-train",
        """
import faiss
X, y, index = X.numpy(), y.numpy(), faiss.IndexFlatL2(4)
index.add(X[:<<100|80>>])  # leak
_, nearest = index.search(X[80:], 1)
print((nearest[:, 0] % 5 == y[80:]).mean())  # score
""",
    ),
    "the best epoch by the mean over the folds": (
        "tuned-on-test",
        """
table = []
for first in (0, 40, 80):
    net, rest, line = nn.Linear(4, 5), [*range(first), *range(first + 40, 120)], []
    for epoch in range(4):
        step(net, X[rest], y[rest])
        line.append((net(X[first : first + 40]).argmax(1) == y[first : first + 40]).float().mean())
    table.append(torch.stack(line))
means = torch.stack(table).mean(0)
print(means)
print(means[<<means.argmax().item()|-1>>].item())  # leak
""",
    ),
    "a matrix from each sample's graph": (
        "test-in-train",
        """
import networkx
graphs = [networkx.gnp_random_graph(4, 0.5, seed=at) for at in range(120)]
def degrees(some):
    return torch.tensor(np.array([networkx.to_numpy_array(each).sum(0) for each in some])).float()
train, test = graphs[:<<100|80>>], graphs[80:]  # leak
everything = degrees(train), degrees(test)
step(net, everything[0], y[:<<100|80>>])  # leak
print((net(everything[1]).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "a table in a cell of MATLAB's": (
        "test-in-train",
        """
cells = np.empty((2, 1), object)
cells[0, 0], cells[1, 0] = rng.normal(size=(120, 4)), rng.normal(size=(120, 3))
X = torch.tensor(cells[0].item()).float()
"""
        + TRAINED
        + """
print((net(X[80:]).argmax(1) == y[80:]).float().mean().item())  # score
""",
    ),
    "masks that a graph yields": (
        "test-in-train",
        """
from torch_geometric.data import Data
data = Data(x=X, y=y, train_mask=torch.arange(120) < <<100|80>>, test_mask=torch.arange(120) >= 80)
step(net, data.x[data.train_mask], data.y[data.train_mask])  # leak
for _, mask in data("test_mask"):
    print((net(data.x[mask]).argmax(1) == data.y[mask]).float().mean().item())  # score
""",
    ),
    "a hit for each user": (
        "test-in-train",
        """
X, y = X.numpy(), y.numpy()
model = LogisticRegression().fit(X[:<<100|80>>], y[:<<100|80>>])  # leak
test, wanted = X[80:], y[80:]
def one_user(at):
    by_item = dict(enumerate(model.predict_proba(test[at : at + 1])[0].tolist()))
    for place, item in enumerate(heapq.nlargest(2, by_item, key=by_item.get)):
        if item == wanted[at]:
            return 1, math.log(2) / math.log(place + 2)
    return 0, 0
hits = []
for at in range(40):
    hit, _ = one_user(at)
    hits.append(hit)
print(np.array(hits).mean())  # score
""",
    ),
}
PAIRS |= {
    f"a column among chosen ones, {name}": (
        "fit-on-test",
        f"""
X, y = np.c_[X.numpy(), rng.normal(size=(120, 40))], y.numpy()
spread = X[:<<120|80>>].std(0)  # leak
top = np.argsort(spread)[-20:]
chosen = {chosen}
X = X[:, [at for at in range(44) if at in chosen]]
print(LogisticRegression().fit(X[:80], y[:80]).score(X[80:], y[80:]))  # score
""",
    )
    for name, chosen in {
        "after many others": "[0] * 20 + list(top)",
        "amid many others": "[0] * 20 + list(top) + [1]",
        "appended amid many others": "[0] * 20\nfor at in top.tolist():\n    chosen.append(at)\n"
        "chosen.append(1)",
        "spread amid many others": "[*[0] * 20, *top.tolist(), 1]",
        "spread from an array": "[0, *top]",
        "spread from a list": "(*top.tolist(), 0)",
        "spread from a set": "[0, *set(top)]",
        "spread from a generator": "[0, *(at for at in top)]",
    }.items()
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    trials = np.random.default_rng(0).normal(size=(2, 2, 120))
    scipy.io.savemat(folder / "trials.mat", {"x": trials, "y": [[1], [0]] * 60})
    return scenes.play(folder, OPENING, scenes.pairs(PAIRS), START)


test_a_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)
