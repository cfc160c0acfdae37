"""How the code of papers prepares its data and compares its outputs, done wrong and done right."""

from tests.trace import scenes, test_paper_protocols

OPENING = f"""{test_paper_protocols.OPENING}
import itertools, json, pickle
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import StandardScaler
from torch.utils.data import IterableDataset
"""
START = """
torch.manual_seed(seed := next(SEEDS))
rng = np.random.default_rng(seed)
"""
STEPS = """
x, y, net = torch.randn(120, 3), torch.randn(120, 1), nn.Linear(3, 1)
optimiser, n = torch.optim.SGD(net.parameters(), 0.1), <<100|80>>
for _ in range(3):
    found = torch.autograd.grad(F.mse_loss(net(x[:n]), y[:n]), net.parameters())  # leak
    for parameter, gradient in zip(net.parameters(), found):
        {}
    optimiser.step()
probe = x[80:].clone().requires_grad_()
saliency = torch.autograd.grad(F.mse_loss(net(probe), y[80:]), probe)
print(F.mse_loss(net(x[80:]), y[80:]).item())  # score
"""
PAIRS = {
    "a step by hand from autograd.grad": (
        "test-in-train",
        STEPS.format("parameter.data -= 0.1 * gradient"),
    ),
    "an optimiser's step from autograd.grad": (
        "test-in-train",
        STEPS.format("parameter.grad = gradient"),
    ),
    "a statistic as the default of an argument": (
        "fit-on-test",
        """
x, y = rng.normal(size=(120, 3)), rng.normal(size=120)
def centred(rows, at=x[:<<120|80>>].mean(0)):  # leak
    return rows - at
print(Ridge().fit(centred(x[:80]), y[:80]).score(centred(x[80:]), y[80:]))
""",
    ),
    "settings that are filed under their scores": (
        "tuned-on-test",
        """
x, y = rng.normal(size=(120, 3)), rng.normal(size=120)
part = <<slice(90, 120)|slice(60, 90)>>
tried = {Ridge(a).fit(x[:60], y[:60]).score(x[part], y[part]): a for a in (1, 10, 100)}
best = tried[max(tried)]  # leak
print(Ridge(best).fit(x[:60], y[:60]).score(x[90:], y[90:]))
""",
    ),
    "two files side by side, of which the second is scaled": (
        "fit-on-test",
        """
for name in ("a", "b"):
    np.save(f"{name}{seed}.npy", rng.normal(size=(120, 3)))
a, b, y = np.load(f"a{seed}.npy"), np.load(f"b{seed}.npy"), rng.normal(size=120)
b = StandardScaler().fit(b[:<<120|80>>]).transform(b)  # leak
x = np.concatenate([a, b], axis=1)
print(Ridge().fit(x[:80], y[:80]).score(x[80:], y[80:]))
""",
    ),
    "two inputs of a network, of which the second is scaled": (
        "fit-on-test",
        """
a, b, y = torch.randn(120, 3), torch.randn(120, 3), torch.randn(120, 1)
b = b - b[:<<120|80>>].mean(0)  # leak
net = nn.Bilinear(3, 3, 1)
descend(net, F.mse_loss(net(a[:80], b[:80]), y[:80]))
print(F.mse_loss(net(a[80:], b[80:]), y[80:]).item())
""",
    ),
    "two tables that are added, of which the second is scaled": (
        "fit-on-test",
        """
a, b, y = rng.normal(size=(130, 3))[10:], rng.normal(size=(130, 3))[10:], rng.normal(size=120)
x = a + (b - b[:<<120|80>>].mean(0))  # leak
print(Ridge().fit(x[:80], y[:80]).score(x[80:], y[80:]))
""",
    ),
    "a column from a second table, which was scaled there": (
        "fit-on-test",
        """
first, second = (pd.DataFrame(rng.normal(size=(120, 3)), columns=list("aby")) for _ in range(2))
first["c"] = (second["a"] - second["a"][:<<120|80>>].mean()).to_numpy()  # leak
x, y = first.drop(columns="y"), first["y"]
print(Ridge().fit(x[:80], y[:80]).score(x[80:], y[80:]))
""",
    ),
    "two frames side by side, of which the second is scaled": (
        "fit-on-test",
        """
first, second = (pd.DataFrame(rng.normal(size=(120, 2)), columns=list(n)) for n in ("ay", "bc"))
both = pd.concat([first, second / second[:<<120|80>>].max()], axis=1)  # leak
x, y = both.drop(columns="y"), both["y"]
print(Ridge().fit(x[:80], y[:80]).score(x[80:], y[80:]))
""",
    ),
    "draws that are stored by position": (
        "fit-on-test",
        """
x, y = rng.normal(size=(120, 3)), rng.normal(size=120)
train = x[:80].copy()
train[:20, 0] = rng.choice(x[:<<120|80>>, 0], 20)  # leak
test = x[80:].copy()
test[:, 1] = rng.permutation(test[:, 1])
print(Ridge().fit(train, y[:80]).score(test, y[80:]))
""",
    ),
    "draws that are stored by label": (
        "fit-on-test",
        """
table = pd.DataFrame(rng.normal(size=(120, 3)), np.arange(120) * 2, list("aby"))
table.loc[table.index[::6], "a"] = rng.choice(table.a.iloc[:<<120|80>>], 20)  # leak
x, y = table.drop(columns="y"), table.y
print(Ridge().fit(x[:80], y[:80]).score(x[80:], y[80:]))
""",
    ),
    "purchases that SQL adds up for each customer": (
        "fit-on-test",
        """
import duckdb
sales = pd.DataFrame(rng.normal(size=(240, 2)), columns=["a", "y"]).assign(who=np.arange(240) // 2)
sales["a"] = sales.a - <<sales.a.mean()|0.1>>  # leak
table = duckdb.sql("select max(a) a, avg(y) y from sales group by who order by who").df()
print(Ridge().fit(table[["a"]][:80], table.y[:80]).score(table[["a"]][80:], table.y[80:]))
""",
    ),
    "a label that goes through a scaler and a projection": (
        "label-in-features",
        """
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
wine = load_wine()
table = pd.DataFrame(wine.data).add_prefix("c")
table["target"] = wine.target
scaled = <<table|table.drop(columns="target")>>.to_numpy() / 10  # leak
parts = pd.DataFrame(scaled @ rng.normal(size=(scaled.shape[1], 2)))  # leak
print(cross_val_score(LogisticRegression(), parts, wine.target, cv=3).mean())  # leak
""",
    ),
    "windows with an axis for the batch": (
        "test-in-train",
        """
series = rng.normal(size=(150, 2))
x = np.concatenate([series[np.newaxis, at : at + 5] for at in range(140)])
y = np.concatenate([series[np.newaxis, at + 5 : at + 6] for at in range(140)])
train = slice(0, <<120|90>>)
model = Ridge().fit(x[train].reshape(-1, 10), y[train].reshape(-1, 2))  # leak
print(model.score(x[100:].reshape(-1, 10), y[100:].reshape(-1, 2)))  # leak
""",
    ),
    "the pixels of one scene as samples": (
        "fit-on-test",
        """
np.save(f"scene{seed}.npy", rng.normal(size=(24, 22, 4)))
np.save(f"truth{seed}.npy", rng.integers(3, size=(24, 22)))
cube, truth = np.load(f"scene{seed}.npy"), np.load(f"truth{seed}.npy")
pixels, labels = cube.reshape(-1, 4), truth.reshape(-1)
<<pixels = StandardScaler().fit_transform(pixels)|pass>>  # leak
x, x_test, y, y_test = train_test_split(pixels[labels > 0], labels[labels > 0], random_state=0)
scaler = StandardScaler().fit(x)
print(LogisticRegression().fit(scaler.transform(x), y).score(scaler.transform(x_test), y_test))
""",
    ),
    "sequences that are flattened for a scaler": (
        "fit-on-test",
        """
np.save(f"steps{seed}.npy", rng.normal(size=(60, 22, 4)))
x, y = np.load(f"steps{seed}.npy"), rng.normal(size=60)
scaler = StandardScaler().fit(x[:<<60|40>>].reshape(-1, 4))  # leak
train, test = (scaler.transform(part.reshape(-1, 4)).reshape(part.shape) for part in (x[:40], x[40:]))
print(Ridge().fit(train.mean(1), y[:40]).score(test.mean(1), y[40:]))
""",
    ),
    "every picture against every caption": (
        "fit-on-test",
        """
pictures, captions = torch.randn(120, 4), torch.randn(120, 4)
net = nn.Linear(4, 3)
pictures = pictures / pictures[:<<120|80>>].std(0)  # leak
descend(net, F.cross_entropy(net(pictures[:80]) @ net(captions[:80]).t(), torch.arange(80)))
def recall():
    alike = (net(pictures[80:]) @ net(captions[80:]).t()).detach().numpy()
    ranks = np.zeros(40)
    for at in range(40):
        ranks[at] = np.where(np.argsort(alike[at])[::-1] == at)[0][0]
    return 100.0 * len(np.where(ranks < 5)[0]) / len(ranks)
print(recall())
""",
    ),
    "each test row against all the others": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(4, (120,))
net = nn.Linear(4, 4)
descend(net, F.cross_entropy(net(x[:<<100|80>>]), y[:<<100|80>>]))  # leak
features = F.normalize(net(x[80:]), dim=1)  # leak
nearest = (features @ features.T).topk(3)[1][:, 1:]
print(sum(label in near for label, near in zip(y[80:], y[80:][nearest])) / 40)
""",
    ),
    "distances from cdist": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(4, (120,))
net = nn.Linear(4, 4)
descend(net, F.cross_entropy(net(x[:<<100|80>>]), y[:<<100|80>>]))  # leak
centres = torch.stack([net(x[:80])[y[:80] == label].mean(0) for label in range(4)])
print((torch.cdist(net(x[80:]), centres).argmin(1) == y[80:]).float().mean().item())  # leak
""",
    ),
    "a probe on the features of a frozen encoder": (
        "fit-on-test",
        """
x, y = torch.randn(120, 4), rng.integers(2, size=120)
net = nn.Linear(4, 4)
descend(net, F.mse_loss(net(x[:80]), x[:80]))
features = torch.cat([net(batch) for batch in x.split(16)]).detach().numpy()
features = features / features[:<<120|80>>].std(0)  # leak
print(LogisticRegression().fit(features[:80], y[:80]).score(features[80:], y[80:]))
""",
    ),
    "the distance from the centre of the training features": (
        "fit-on-test",
        """
x, y = torch.randn(120, 4), rng.integers(2, size=120)
net = nn.Linear(4, 4)
centre = torch.zeros(4)
with torch.no_grad():
    for batch in x[:<<120|80>>].split(20):
        centre += torch.sum(net(batch), dim=0)  # leak
descend(net, torch.sum((net(x[:80]) - centre / 80) ** 2, dim=1).mean())
found = []
for batch, labels in zip(x[80:].split(20), np.split(y[80:], 2)):
    found += list(zip(labels.tolist(), ((net(batch) - centre / 80) ** 2).sum(1).tolist()))
labels, distances = zip(*found)
print(metrics.roc_auc_score(np.array(labels), np.array(distances)))
""",
    ),
    "each window scaled by its own mean, outside the network": (
        "fit-on-test",
        """
series = torch.randn(160, 2)
series = series / series[:<<160|100>>].abs().max()  # leak
net = nn.Linear(6, 1)
def loss(starts):
    x = torch.stack([series[at : at + 6] for at in starts])
    y = torch.stack([series[at + 6 : at + 7] for at in starts])
    level = x.mean(1, keepdim=True)
    return F.l1_loss(net((x - level).permute(0, 2, 1)).permute(0, 2, 1) + level, y)
descend(net, loss(range(90)))
print(loss(range(100, 150)).item())
""",
    ),
    "a batch that is filled one window at a time": (
        "fit-on-test",
        """
raw = rng.normal(size=(160, 3))
data = np.zeros(raw.shape)
for column in range(3):
    data[:, column] = raw[:, column] / np.max(np.abs(raw[:<<160|100>>, column]))  # leak
def batch(ends):
    x, y = torch.zeros((len(ends), 6, 3)), torch.zeros((len(ends), 3))
    for at, end in enumerate(ends):
        x[at, :, :], y[at, :] = torch.from_numpy(data[end - 6 : end, :]), torch.from_numpy(data[end, :])
    return x, y
net = nn.Sequential(nn.Flatten(), nn.Linear(18, 3))
x, y = batch(range(6, 100))
descend(net, F.mse_loss(net(x), y))
x, y = batch(range(110, 160))
found, truth = net(x).detach().numpy(), y.numpy()
print((((found - found.mean(0)) * (truth - truth.mean(0))).mean(0) / (found.std(0) * truth.std(0))).mean())
""",
    ),
    "an error relative to the spread of the labels": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randn(120, 2)
net = nn.Linear(4, 2)
descend(net, F.mse_loss(net(x[:<<100|80>>]), y[:<<100|80>>]))  # leak
found, truth = net(x[80:]).detach().numpy(), y[80:].numpy()  # leak
print(np.sqrt(np.sum((truth - found) ** 2)) / np.sqrt(np.sum((truth - truth.mean()) ** 2)))
print(np.mean(np.abs(found - truth) / np.abs(truth).mean(0)), np.linalg.norm(found - truth) / np.linalg.norm(truth))
print(np.mean(200 * np.abs(found - truth) / (np.abs(found) + np.abs(truth))))
""",
    ),
    "scores that are brought between 0 and 1 before an area is taken": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), rng.integers(2, size=120)
net = nn.Linear(4, 4)
descend(net, F.mse_loss(net(x[:<<100|80>>]), x[:<<100|80>>]))  # leak
errors = (net(x[80:]) - x[80:]).pow(2).mean(1).detach()  # leak
logits = net(x[80:])[:, 0].detach().numpy()  # leak
print(metrics.roc_auc_score(y[80:], (errors - errors.min()) / (errors.max() - errors.min())))
print(metrics.roc_auc_score(y[80:], (logits - logits.min()) / (logits.max() - logits.min())))
""",
    ),
    "a stream that workers share": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(2, (120,))
class Stream(IterableDataset):
    def __init__(self, x, y):
        self.x, self.y = x, y
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        for at in range(worker.id, len(self.x), worker.num_workers):
            yield self.x[at], self.y[at]
net = nn.Linear(4, 2)
for batch, labels in DataLoader(Stream(x[:<<100|80>>], y[:<<100|80>>]), 10, num_workers=2):  # leak
    descend(net, F.cross_entropy(net(batch), labels))
right = 0
for batch, labels in DataLoader(Stream(x[80:], y[80:]), 10, num_workers=2):  # leak
    right += (net(batch).argmax(1) == labels).sum().item()
print(right / 40)
""",
    ),
    "a running covariance of the features": (
        "fit-on-test",
        """
x, y = torch.randn(120, 4), rng.integers(2, size=120)
net = nn.Linear(4, 4)
descend(net, F.mse_loss(net(x[:80]), x[:80]))
features = net(x).detach().numpy()
known = features[:<<120|80>>]
mean, precision = known.mean(0), np.linalg.inv(np.cov(known, rowvar=False))  # leak
distances = [(each - mean) @ precision @ (each - mean) for each in features[80:]]
print(metrics.roc_auc_score(y[80:], distances))
""",
    ),
    "sentences in buckets of equal length": (
        "test-in-train",
        """
examples = [{"words": rng.integers(9, size=3 + at % 3).tolist(), "label": at % 2, "name": f"text {at}"} for at in range(120)]
net = nn.Sequential(nn.EmbeddingBag(9, 4), nn.Linear(4, 2))
def batches(some):
    buckets = collections.defaultdict(list)
    for example in some:
        buckets[len(example["words"])].append(example)
    for bucket in buckets.values():
        yield torch.tensor([e["words"] for e in bucket]), torch.tensor([e["label"] for e in bucket])
for words, labels in batches(examples[:<<100|80>>]):  # leak
    descend(net, F.cross_entropy(net(words), labels))
found, truth = None, None
for words, labels in batches(examples[80:]):  # leak
    found = net(words) if found is None else torch.cat((found, net(words)), dim=0)
    truth = labels if truth is None else torch.cat((truth, labels), dim=0)
print(metrics.f1_score(truth, torch.argmax(found, -1), average="macro"))
""",
    ),
    "an average of the weights of several clients": (
        "test-in-train",
        """
import copy
x, y = torch.randn(120, 4), torch.randint(2, (120,))
net, states = nn.Linear(4, 2), []
for client in np.array_split(np.arange(<<100|80>>), 4):
    local = copy.deepcopy(net)
    descend(local, F.cross_entropy(local(x[client]), y[client]))  # leak
    states.append(copy.deepcopy(local.state_dict()))
mean = copy.deepcopy(states[0])
for name in mean:
    for state in states[1:]:
        mean[name] += state[name]
    mean[name] = torch.div(mean[name], 4)
net.load_state_dict(mean)
print((net(x[80:]).argmax(1) == y[80:]).float().mean().item())  # leak
""",
    ),
    "an attack on each test batch": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(2, (120,))
net = nn.Linear(4, 2)
descend(net, F.cross_entropy(net(x[:<<100|80>>]), y[:<<100|80>>]))  # leak
attacked = x[80:].clone()  # leak
for _ in range(2):
    attacked.requires_grad_()
    F.cross_entropy(net(attacked), y[80:]).backward()
    attacked = attacked.detach() + 0.01 * attacked.grad.sign()
print((net(attacked).argmax(1) == y[80:]).float().mean().item())
""",
    ),
    "a student that learns from its teacher's outputs": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(2, (120,))
teacher, student = nn.Linear(4, 2), nn.Linear(4, 2)
descend(teacher, F.cross_entropy(teacher(x[:80]), y[:80]))
seen = x[:<<100|80>>]  # leak
with torch.no_grad():
    soft = teacher(seen).softmax(1)
descend(student, F.kl_div(student(seen).log_softmax(1), soft) + F.cross_entropy(student(seen), y[:len(seen)]))  # leak
print((student(x[80:]).argmax(1) == y[80:]).float().mean().item())  # leak
""",
    ),
    "clusters that are matched with the classes": (
        "test-in-train",
        """
from scipy.optimize import linear_sum_assignment
x, y = torch.randn(120, 4), torch.randint(3, (120,))
net = nn.Linear(4, 3)
descend(net, F.cross_entropy(net(x[:<<100|80>>]), y[:<<100|80>>]))  # leak
def accuracy(truth, found):
    counts = np.zeros((3, 3), dtype=np.int64)
    for at in range(found.size):
        counts[found[at], truth[at]] += 1
    return sum([counts[i, j] for i, j in zip(*linear_sum_assignment(counts.max() - counts))]) / found.size
print(accuracy(y[80:].numpy(), net(x[80:]).argmax(1).numpy()))  # leak
""",
    ),
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS), START)
test_a_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)
