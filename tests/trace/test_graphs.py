"""Graphs, recommenders and the ways in which research code feeds PyTorch."""

from tests.trace import scenes

OPENING = """
import copy, os, random, tempfile
import numpy as np, scipy.sparse as sp, torch, torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
import torch_geometric as pyg
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.nn import GCNConv, global_mean_pool
SEEDS = iter(range(1000))

class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(4, 2)
    def forward(self, x, adjacency):
        return adjacency @ self.out(x)

class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GCNConv(4, 2)
    def forward(self, batch):
        return global_mean_pool(self.conv(batch.x, batch.edge_index), batch.batch)

class Factors(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(40, 4), nn.Embedding(30, 4)
    def forward(self, users):
        return self.users(users) @ self.items.weight.T
    def ranking_loss(self, users, liked, others):
        own, items = self.users.weight[users], self.items.weight
        return F.softplus((own * items[others]).sum(1) - (own * items[liked]).sum(1)).mean()

class Molecules(InMemoryDataset):
    def __init__(self):
        super().__init__()
        ring = lambda n: torch.stack([torch.arange(n), torch.arange(n).roll(1)])
        made = [Data(torch.randn(3 + k % 4, 4), ring(3 + k % 4), y=k % 2) for k in range(60)]
        self.data, self.slices = self.collate(made)
"""
START = """
def step(loss, net):
    if not hasattr(net, "optimiser"):
        net.optimiser = torch.optim.SGD(net.parameters(), 0.1)
    net.optimiser.zero_grad()
    loss.backward()
    net.optimiser.step()
def right(out, labels):
    return (out.argmax(1) == labels).float().mean().item()
torch.manual_seed(next(SEEDS))
x, y = torch.randn(120, 4), torch.randint(2, (120,))
edges = pyg.utils.to_undirected(torch.randint(120, (2, 300)))
train, val, test = torch.arange(60), torch.arange(60, 90), torch.arange(90, 120)
"""
LINKS = """
net = GCNConv(4, 4)
def logits(graph, pairs):
    z = net(x, graph)
    return (z[pairs[0]] * z[pairs[1]]).sum(1)
"""
CLICKS = """
net, draw = Factors(), random.Random(next(SEEDS))
liked, held = ({user: draw.sample(range(30), 3) for user in range(40)} for _ in range(2))
checked = {user: draw.sample(range(30), 3) for user in range(40)}
def learn():
    users = torch.tensor([draw.randrange(40) for _ in range(32)])
    items = torch.tensor([draw.choice(liked[user]) for user in users.tolist()])
    step(net.ranking_loss(users, items, torch.randint(30, (32,))), net)
"""
BEST = """
best, reported = -1, None
for epoch in range(4):
    learn()
    on_test, on_others = evaluate(held), evaluate(checked)
    if <<on_test|on_others>> > best:  # leak
        best, reported = <<on_test|on_others>>, on_test
print(reported)
"""

PAIRS = {
    "one pass for the loss and the scores": (
        "tuned-on-test",
        """
net, best = GCNConv(4, 2), -1
for epoch in range(4):
    out = net(x, edges)
    step(F.cross_entropy(out[train], y[train]), net)
    if (now := right(out[<<test|val>>], y[<<test|val>>])) > best:  # leak
        best, reported = now, right(out[test], y[test])
print(reported)
""",
    ),
    "a normalised adjacency matrix": (
        "test-in-train",
        """
matrix = sp.coo_matrix((np.ones(edges.shape[1]), edges.numpy()), (120, 120)) + sp.eye(120)
scale = sp.diags(np.asarray(matrix.sum(0)).ravel() ** -0.5)
adjacency = torch.tensor((scale @ matrix @ scale).toarray()).float()
net = Dense()
step(F.cross_entropy(net(x, adjacency)[:<<100|90>>], y[:<<100|90>>]), net)  # leak
print(right(net(x, adjacency)[test], y[test]))
""",
    ),
    "features that are passed along edges, and labels": (
        "fit-on-test",
        """
table = np.c_[x.numpy(), y.numpy()]
x, y = table[:, :4], table[:, 4]
matrix = sp.csr_matrix((np.ones(edges.shape[1]), edges.numpy()), (120, 120))
made = np.c_[x, matrix @ <<y|x>>]  # leak
print(LogisticRegression().fit(made[:90], y[:90]).score(made[90:], y[90:]))  # score
""",
    ),
    "a loss without labels on all the nodes": (
        "test-in-train",
        """
net = GCNConv(4, 4)
step(F.mse_loss(net(x, edges), x), net)
z = net(x, edges).detach().numpy()
model = LogisticRegression().fit(z[:<<100|90>>], y[:<<100|90>>])  # leak
print(model.score(z[90:], y[90:]))  # score
""",
    ),
    "scored edges that pass messages": (
        "duplicate-rows",
        LINKS
        + """
whole = Data(x, edges)
fitted, _, held = pyg.transforms.RandomLinkSplit(0, 0.3, is_undirected=True)(whole)  # leak
graph = <<whole|fitted>>.edge_index
found = logits(graph, fitted.edge_label_index)
step(F.binary_cross_entropy_with_logits(found, fitted.edge_label), net)
found = logits(graph, held.edge_label_index).detach()
print(roc_auc_score(held.edge_label, found))  # score
""",
    ),
    "edges whose reverses are trained on": (
        "duplicate-rows",
        LINKS
        + """
edges = <<edges|edges[:, edges[0] < edges[1]]>>
order = torch.randperm(edges.shape[1])
held, seen = edges[:, order[:80]], edges[:, order[80:]]  # leak
def pairs(real):
    absent = pyg.utils.negative_sampling(edges, 120, real.shape[1])
    return torch.cat([real, absent], 1), (torch.arange(2 * real.shape[1]) < real.shape[1]).float()
given, labels = pairs(seen)
step(F.binary_cross_entropy_with_logits(logits(seen, given), labels), net)
given, labels = pairs(held)
print(roc_auc_score(labels, logits(seen, given).detach()))  # score
""",
    ),
    "slices of a data set of graphs": (
        "test-in-train",
        """
data, net = Molecules().shuffle(), Pooling()
fitted = pyg.loader.DataLoader(data[:<<50|40>>], 10, shuffle=True)  # leak
for batch in fitted:
    batch = batch.to("cpu")
    step(F.cross_entropy(net(batch), batch.y), net)
print(np.mean([right(net(batch), batch.y) for batch in pyg.loader.DataLoader(data[40:], 10)]))
""",
    ),
    "recall by sets": (
        "tuned-on-test",
        CLICKS
        + """
def evaluate(truth):
    total = 0
    for user, items in truth.items():
        top = net(torch.tensor([user]))[0].argsort(descending=True)[:5].tolist()
        total += len(set(top) & set(items)) / len(items)
    return total / len(truth)
"""
        + BEST,
    ),
    "gain by the rank of the first candidate": (
        "tuned-on-test",
        CLICKS
        + """
def evaluate(truth):
    gain = 0.0
    for user in truth:
        scores = -net(torch.tensor([user]))[0, [truth[user][0], *draw.sample(range(30), 9)]]
        rank = scores.argsort().argsort()[0].item()
        if rank < 5:
            gain += 1 / np.log2(rank + 2)
    return gain / len(truth)
"""
        + BEST,
    ),
    "a running meter of top-k hits": (
        "tuned-on-test",
        """
class Meter:
    total = count = 0
    def update(self, value, n):
        self.total += value * n
        self.count += n
        self.mean = self.total / self.count
net, best = nn.Linear(4, 3), 0
def evaluate(rows):
    meter = Meter()
    for part in rows.split(10):
        top = net(x[part]).topk(2, 1)[1].t()
        meter.update(top.eq(y[part].view(1, -1).expand_as(top)).reshape(-1).float().sum(0) / 10, 10)
    return meter.mean
for epoch in range(3):
    step(F.cross_entropy(net(x[train]), y[train]), net)
    if (now := evaluate(<<test|val>>)) > best:  # leak
        best, kept = now, copy.deepcopy(net)
net = kept
print(evaluate(test))
""",
    ),
    "batches that run on into the test rows": (
        "test-in-train",
        """
net = nn.Linear(4, 2)
for start in range(0, <<100|90>>, 10):
    step(F.cross_entropy(net(x[start : start + 10]), y[start : start + 10]), net)  # leak
print(right(net(x[90:]), y[90:]))
""",
    ),
    "batches that are made by reshaping": (
        "test-in-train",
        """
net, count = nn.Linear(4, 2), <<100|90>>
for a, b in zip(x[:count].reshape(-1, 10, 4), y[:count].reshape(-1, 10)):  # leak
    step(F.cross_entropy(net(a), b), net)
print(right(net(x[:90]), y[:90]), right(net(x[90:]), y[90:]))
""",
    ),
    "one sample at a time, of which only late ones were trained on": (
        "test-in-train",
        """
x, y, net, hits = torch.randn(300, 4), torch.randint(2, (300,)), nn.Linear(4, 2), []
step(F.cross_entropy(net(x[<<180|200>>:]), y[<<180|200>>:]), net)  # leak
for sample, label in zip(x[:200], y[:200]):
    hits.append((net(sample).argmax() == label).item())
print(np.mean(hits))
""",
    ),
    "one sample at a time, in a new order for each epoch": (
        "tuned-on-test",
        """
X, Y, net, best = torch.randn(4000, 4), torch.randint(2, (4000,)), nn.Linear(4, 2), -1
def evaluate(start):
    order, total = start + torch.randperm(2000), 0
    for sample, label in zip(X[order], Y[order]):
        total += (net(sample).argmax() == label).item()
    return total / 2000
for epoch in range(2):
    step(F.cross_entropy(net(x), y), net)
    if (now := evaluate(<<0|2000>>)) > best:  # leak
        best, kept = now, copy.deepcopy(net.state_dict())
net.load_state_dict(kept)
print(evaluate(0))
""",
    ),
    "a stream of samples": (
        "test-in-train",
        """
class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows
    def __iter__(self):
        for at in self.rows:
            yield x[at], y[at]
net = nn.Linear(4, 2)
fitted = DataLoader(Stream(range(<<100|90>>)), 10)  # leak
for a, b in fitted:
    step(F.cross_entropy(net(a), b), net)
print(np.mean([right(net(a), b) for a, b in DataLoader(Stream(range(90, 120)), 10)]))
""",
    ),
    "a loader class of the user's own": (
        "test-in-train",
        """
class Loader(DataLoader):
    def __init__(self, rows):
        super().__init__(TensorDataset(x[rows], y[rows]), 10, shuffle=True)  # leak
net = nn.Linear(4, 2)
for a, b in Loader(slice(<<100|90>>)):
    step(F.cross_entropy(net(a), b), net)
print(np.mean([right(net(a), b) for a, b in Loader(slice(90, 120))]))
""",
    ),
    "two data sets that read the same array": (
        "tuned-on-test",
        """
raw = {part: np.random.default_rng(next(SEEDS)).random((30, 4), "float32") for part in "ab"}
class Pictures:
    def __init__(self, part):
        self.data, self.targets = raw[part].copy(), [at % 2 for at in range(30)]
    def __len__(self):
        return 30
    def __getitem__(self, at):
        return self.data[at], self.targets[at]
def evaluate(part):
    return np.mean([right(net(a), b) for a, b in DataLoader(Pictures(part), 10)])
net, best = nn.Linear(4, 2), -1
for epoch in range(3):
    step(F.cross_entropy(net(x), y), net)
    if (now := evaluate(<<"a"|"b">>)) > best:  # leak
        best, kept = now, copy.deepcopy(net.state_dict())
net.load_state_dict(kept)
print(evaluate("a"))
""",
    ),
    "weights that are averaged by hand": (
        "test-in-train",
        """
net = nn.Linear(4, 2)
mean = copy.deepcopy(net)
for _ in range(3):
    step(F.cross_entropy(net(x[:<<100|90>>]), y[:<<100|90>>]), net)  # leak
    with torch.no_grad():
        for slow, fast in zip(mean.parameters(), net.parameters()):
            slow.mul_(0.9).add_(fast, alpha=0.1)
print(right(mean(x[test]), y[test]))
""",
    ),
    "state dicts that are averaged": (
        "test-in-train",
        """
nets = [nn.Linear(4, 2), nn.Linear(4, 2)]
for net, rows in zip(nets, (slice(45), slice(45, <<100|90>>))):
    step(F.cross_entropy(net(x[rows]), y[rows]), net)  # leak
first, second = (net.state_dict() for net in nets)
mean = nn.Linear(4, 2)
mean.load_state_dict({name: (first[name] + second[name]) / 2 for name in first})
print(right(mean(x[test]), y[test]))
""",
    ),
    "mixed precision and a compiled model": (
        "test-in-train",
        """
net = torch.compile(nn.Sequential(nn.Linear(4, 2)), backend="eager")
optimiser, scaler = torch.optim.SGD(net.parameters(), 0.1), torch.amp.GradScaler("cpu")
with torch.autocast("cpu"):
    loss = F.cross_entropy(net(x[:<<100|90>>]), y[:<<100|90>>])  # leak
scaler.scale(loss).backward()
scaler.step(optimiser)
scaler.update()
print(right(net(x[test]), y[test]))
""",
    ),
}
UNCHECKED = {
    "training that begins late in an evaluation": """
net, hits = nn.Linear(4, 2), []
step(F.cross_entropy(net(x[:20]), y[:20]), net)
for at, (sample, label) in enumerate(zip(x[20:], y[20:])):
    hits.append((net(sample).argmax() == label).item())
    if at == 90:
        step(F.cross_entropy(net(x), y), net)
print(np.mean(hits))  # score
""",
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNCHECKED, START)
test_what_was_not_followed_is_unchecked = scenes.unchecked_test(UNCHECKED)
test_the_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)
