"""The evaluation protocol of each field, with the best epoch chosen on test or on validation rows."""

from tests.trace import scenes

OPENING = """
import collections, math, random
import numpy as np, scipy.sparse as sp, torch
import torch.nn.functional as F
from sklearn import metrics
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
SEEDS = iter(range(1000))

def descend(net, loss):
    optimiser = torch.optim.SGD(net.parameters(), 0.3)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
"""
START = """
torch.manual_seed(seed := next(SEEDS))
rng = np.random.default_rng(seed)
TRAIN, VAL, TEST = slice(0, 60), slice(60, 90), slice(90, 120)
"""
EPOCHS = """
best = final = -1e9
for epoch in range(3):
    train()
    with torch.no_grad():
        watched, result = evaluate(<<TEST|VAL>>), evaluate(TEST)
    if watched > best:  # leak
        best, final = watched, result
print(final)
"""
PROTOCOLS = {
    "dialogues, padded time-first and packed again": """
class Talks(Dataset):
    def __init__(self, part):
        self.keys = [f"talk{at}" for at in range(120)][part]
    def __len__(self):
        return len(self.keys)
    def __getitem__(self, at):
        return torch.FloatTensor(words[self.keys[at]]), torch.LongTensor(moods[self.keys[at]])
class Net(nn.Linear):
    def forward(self, x, lengths):
        return super().forward(torch.cat([x[:n, at] for at, n in enumerate(lengths)]))
class Focal(nn.Module):
    def forward(self, logits, labels):
        right = F.log_softmax(logits, 1).gather(1, labels.view(-1, 1)).view(-1)
        return (-(1 - right.exp()) * right).mean()
def collate(items):
    x, y = zip(*items)
    pad = nn.utils.rnn.pad_sequence
    return pad(list(x)), pad(list(y), True), [len(each) for each in y]
words = {f"talk{at}": rng.normal(size=(3 + at % 4, 5)).tolist() for at in range(120)}
moods = {key: [int(step[0] > 0) for step in steps] for key, steps in words.items()}
net = Net(5, 2)
loaders = {p.start: DataLoader(Talks(p), 16, collate_fn=collate) for p in (TRAIN, VAL, TEST)}
def batches(part):
    for x, y, lengths in loaders[part.start]:
        yield net(x, lengths), torch.cat([y[at][:n] for at, n in enumerate(lengths)])
def train():
    for logits, y in batches(TRAIN):
        descend(net, Focal()(logits, y))
def evaluate(part):
    found, truth = [], []
    for logits, y in batches(part):
        found.append(torch.argmax(logits, 1).numpy())
        truth.append(y.numpy())
    return round(metrics.accuracy_score(np.concatenate(truth), np.concatenate(found)) * 100, 2)
""",
    "tags for tokens, and an F1 over sets of spans": """
tokens, tags = torch.randint(1, 30, (120, 7)), torch.randint(3, (120, 7))
tokens[::2, 5:] = 0
net = nn.Sequential(nn.Embedding(30, 4), nn.Linear(4, 3))
def train():
    active = tokens[TRAIN].view(-1) != 0
    logits = net(tokens[TRAIN]).view(-1, 3)
    descend(net, F.cross_entropy(logits[active], tags[TRAIN].view(-1)[active]))
def spans(sentences):
    return {(i, j, tag) for i, tags in enumerate(sentences) for j, tag in enumerate(tags) if tag != "O"}
def evaluate(part):
    names, found, truth = ["O", "PER", "LOC"], [], []
    guesses = net(tokens[part]).argmax(2).numpy()
    for guess, gold, words in zip(guesses, tags[part].numpy(), tokens[part].numpy()):
        found.append([names[p] for p, w in zip(guess, words) if w])
        truth.append([names[g] for g, w in zip(gold, words) if w])
    found, truth = spans(found), spans(truth)
    return 2 * len(found & truth) / (len(found) + len(truth))
""",
    "a confusion matrix of pixels": """
images, masks = torch.randn(120, 2, 6, 6), torch.randint(3, (120, 6, 6))
net = nn.Conv2d(2, 3, 1)
class Meter:
    def __init__(self):
        self.counts = np.zeros((3, 3))
    def add(self, truth, found):
        known = (truth >= 0) & (truth < 3)
        codes = 3 * truth[known].astype(int) + found[known]
        self.counts += np.bincount(codes, minlength=9).reshape(3, 3)
    def mean_iou(self):
        right = np.diag(self.counts)
        return np.nanmean(right / (self.counts.sum(0) + self.counts.sum(1) - right))
def train():
    descend(net, F.cross_entropy(net(images[TRAIN]), masks[TRAIN]))
def evaluate(part):
    meter = Meter()
    for x, y in DataLoader(TensorDataset(images[part], masks[part]), 8):
        meter.add(y.numpy(), np.argmax(net(x).numpy(), axis=1))
    return meter.mean_iou()
""",
    "queries against a gallery": """
X, people = torch.randn(120, 6), torch.arange(120) % 5
net = nn.Linear(6, 5)
def train():
    descend(net, F.cross_entropy(net(X[TRAIN]), people[TRAIN]))
def evaluate(part):
    features, ids = F.normalize(net(X[part]), dim=1), people[part].numpy()
    queries, gallery = features[:10], features[10:]
    distances = queries.pow(2).sum(1, keepdim=True).expand(10, 20)
    distances = distances + gallery.pow(2).sum(1, keepdim=True).expand(20, 10).t()
    distances.addmm_(queries, gallery.t(), beta=1, alpha=-2)
    order = np.argsort(distances.numpy(), axis=1)
    matches = (ids[10:][order] == ids[:10, np.newaxis]).astype(np.int32)
    precisions = []
    for at in range(10):
        running = [hits / (rank + 1.0) for rank, hits in enumerate(matches[at].cumsum())]
        precisions.append((np.asarray(running) * matches[at]).sum() / matches[at].sum())
    return np.mean(precisions)
""",
    "nearest neighbours in a bank of features": """
X, y = torch.randn(120, 6), torch.randint(3, (120,))
net = nn.Linear(6, 4)
def train():
    one, other = net(X[TRAIN] + torch.randn(60, 6) / 9), net(X[TRAIN])
    descend(net, F.cross_entropy(one @ other.t(), torch.arange(60)))
def evaluate(part):
    bank = F.normalize(net(X[TRAIN]), dim=1).t().contiguous()
    weights, nearest = torch.mm(F.normalize(net(X[part]), dim=1), bank).topk(5, dim=-1)
    labels = torch.gather(y[TRAIN].expand(30, -1), dim=-1, index=nearest)
    votes = torch.zeros(30 * 5, 3).scatter(dim=-1, index=labels.view(-1, 1), value=1.0)
    totals = torch.sum(votes.view(30, -1, 3) * weights.exp().unsqueeze(-1), dim=1)
    ranked = totals.argsort(dim=-1, descending=True)
    return torch.sum((ranked[:, :1] == y[part].unsqueeze(-1)).any(dim=-1).float()).item() / 30
""",
    "episodes with prototypes": """
X = torch.randn(120, 6)
net = nn.Linear(6, 4)
def episode(part):
    features = net(X[part][torch.randperm(30)[:15]])
    prototypes = features[:6].reshape(2, 3, -1).mean(dim=0)
    queries = features[6:].unsqueeze(1).expand(9, 3, -1)
    return -((queries - prototypes.unsqueeze(0)) ** 2).sum(dim=2), torch.arange(3).repeat(3)
def train():
    for _ in range(3):
        descend(net, F.cross_entropy(*episode(TRAIN)))
def evaluate(part):
    shares = []
    for _ in range(4):
        logits, labels = episode(part)
        shares.append((torch.argmax(logits, dim=1) == labels).float().mean().item())
    return sum(shares) / len(shares)
""",
    "filtered ranks of triples": """
codes = rng.permutation(25 * 3 * 25)[:120]
triples = [(int(code % 25), int(code // 25 % 3), int(code // 75)) for code in codes]
parts = {part.start: triples[part] for part in (TRAIN, VAL, TEST)}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.entities, self.relations = nn.Embedding(25, 4), nn.Embedding(3, 4)
    def forward(self, heads, relations):
        return (self.entities(heads) * self.relations(relations)) @ self.entities.weight.t()
net = Net()
def train():
    batch = torch.LongTensor(parts[0])
    descend(net, F.cross_entropy(net(batch[:, 0], batch[:, 1]), batch[:, 2]))
def evaluate(part):
    batch, logs = torch.LongTensor(parts[part.start]), []
    order = torch.argsort(net(batch[:, 0], batch[:, 1]), dim=1, descending=True)
    for at in range(len(batch)):
        rank = 1 + (order[at, :] == batch[:, 2][at]).nonzero().item()
        logs.append({"MRR": 1.0 / rank, "HITS@3": 1.0 if rank <= 3 else 0.0})
    return {name: sum([log[name] for log in logs]) / len(logs) for name in logs[0]}["MRR"]
""",
    "sensors, with a masked error for each horizon": """
series = rng.normal(size=(130, 3, 1)) + 9
x = np.stack([series[t + np.arange(-5, 1)] for t in range(5, 125)])
y = np.stack([series[t + np.arange(1, 5)] for t in range(5, 125)])
mean, spread = x[TRAIN].mean(), x[TRAIN].std()
net = nn.Conv2d(6, 4, 1)
def batches(part):
    xs, ys = (x[part] - mean) / spread, y[part]
    xs = np.concatenate([xs, np.repeat(xs[-1:], -len(xs) % 8, axis=0)])
    ys = np.concatenate([ys, np.repeat(ys[-1:], -len(ys) % 8, axis=0)])
    for at in range(0, len(xs), 8):
        yield torch.Tensor(xs[at : at + 8, ...]), torch.Tensor(ys[at : at + 8, ...])
def masked_error(found, truth):
    mask = (truth != 0).float()
    mask /= torch.mean(mask)
    errors = torch.abs(found - truth) * mask
    return torch.mean(torch.where(torch.isnan(errors), torch.zeros_like(errors), errors))
def train():
    for xs, ys in batches(slice(0, 50)):
        descend(net, masked_error(net(xs) * spread + mean, ys))
def evaluate(part):
    part = slice(part.start + 10, part.stop)
    truth = torch.Tensor(y[part]).transpose(1, 3)[:, 0]
    found = torch.cat([net(xs).transpose(1, 3).squeeze() for xs, _ in batches(part)])[:20, ...]
    errors = [masked_error(found[:, :, h] * spread + mean, truth[:, :, h]).item() for h in range(4)]
    return -np.mean(errors)
""",
    "one series as a single sample": """
series = np.expand_dims(rng.normal(size=(130, 3))[10:], 0)
net = nn.Linear(3, 6)
def pairs(part):
    some = series[:, part]
    labels = np.stack([some[:, at : some.shape[1] + at - 1] for at in range(2)], axis=2)[:, 1:]
    for (x,) in DataLoader(TensorDataset(torch.from_numpy(some).float()), 4):
        return net(x)[:, :-2].reshape(-1, 6), torch.from_numpy(labels.reshape(-1, 6)).float()
def train():
    descend(net, F.mse_loss(*pairs(TRAIN)))
def evaluate(part):
    found, truth = pairs(part)
    return -((found.numpy() - truth.numpy()) ** 2).mean()
""",
    "whole stretches of anomalies count as found": """
X, labels = torch.randn(120, 5, 3), (rng.random((120, 5)) < 0.3).astype(int)
net = nn.Linear(3, 3)
def train():
    descend(net, F.mse_loss(net(X[TRAIN]), X[TRAIN]))
def energy(part):
    errors = [F.mse_loss(net(x), x, reduction="none").mean(-1).numpy() for x in X[part].split(10)]
    return np.concatenate(errors, axis=0).reshape(-1)
def evaluate(part):
    found = (energy(part) > np.percentile(energy(TRAIN), 70)).astype(int)
    truth, is_inside = labels[part].reshape(-1), False
    for at in range(len(truth)):
        is_inside = truth[at] == 1 and (is_inside or found[at] == 1)
        if is_inside:
            found[at] = 1
    return metrics.precision_recall_fscore_support(truth, found, average="binary")[2]
""",
    "top items for each user, with hits from a map": """
seen = sp.csr_matrix((rng.random((120, 40)) < 0.2).astype(np.float32))
later = {user: rng.choice(40, 3, replace=False).tolist() for user in range(120)}
net = nn.Linear(40, 40)
def train():
    rows = torch.from_numpy(seen[TRAIN].toarray())
    descend(net, -(F.log_softmax(net(rows), 1) * rows).sum(1).mean())
def evaluate(part):
    rating = net(torch.from_numpy(seen[part].toarray()))
    rating[seen[part].nonzero()] = -np.inf
    top, truth = torch.topk(rating, k=5)[1].numpy(), [later[user] for user in range(120)[part]]
    hits = []
    for at in range(len(truth)):
        hits.append(np.array(list(map(lambda item: item in truth[at], top[at]))).astype("float"))
    sizes = np.array([len(each) for each in truth])
    result = {"recall": np.zeros(1)}
    result["recall"] += np.array([np.sum(np.array(hits).sum(1) / sizes)])
    result["recall"] /= float(len(truth))
    return result["recall"][0]
""",
    "top items for each user, in nested loops": """
seen = torch.from_numpy((rng.random((120, 40)) < 0.2).astype(np.float32))
later = sp.csr_matrix(rng.random((120, 40)) < 0.2)
net = nn.Linear(40, 40)
def train():
    descend(net, F.mse_loss(net(seen[TRAIN]), seen[TRAIN]))
def measure(truth, top, cuts):
    recall = []
    for cut in cuts:
        total = 0
        for user in range(len(top)):
            if len(truth[user]) != 0:
                hits = 0
                for rank in range(cut):
                    if top[user][rank] in truth[user]:
                        hits += 1
                total += hits / len(truth[user])
        recall.append(round(total / len(top), 4))
    return recall, cuts
def evaluate(part):
    truth, top = [later[part][user, :].nonzero()[1].tolist() for user in range(30)], []
    for batch in seen[part].split(8):
        top.extend(torch.topk(net(batch), 40)[1].numpy().tolist())
    return measure(truth, top, [5, 40])[0][0]
""",
    "the same users, whose later clicks are in other matrices": """
seen, *later = (sp.csr_matrix(rng.random((60, 40)) < 0.2, dtype="float32") for _ in range(3))
later, data = {60: later[0], 90: later[1]}, torch.FloatTensor(seen.toarray())
net = nn.Linear(40, 40)
def train():
    for batch in DataLoader(data, 20, shuffle=True):
        descend(net, -(F.log_softmax(net(batch), 1) * batch).sum(1).mean())
def evaluate(part):
    top = np.zeros((60, 40), dtype=bool)
    top[np.arange(60)[:, None], np.argpartition(-net(data).numpy(), 9, axis=1)[:, :9]] = True
    truth = (later[part.start][:] > 0).toarray()
    return np.mean(np.logical_and(truth, top).sum(axis=1) / np.maximum(1, truth.sum(axis=1)))
""",
    "the same users, whose later clicks are counted in nested loops": """
seen, *later = (sp.csr_matrix(rng.random((60, 40)) < 0.2, dtype="float32") for _ in range(3))
later, data = {60: later[0], 90: later[1]}, torch.FloatTensor(seen.toarray())
net = nn.Linear(40, 40)
def train():
    descend(net, F.mse_loss(net(data[:]), data[:]))
def measure(truth, top):
    hits = 0
    for user in range(len(top)):
        for rank in range(9):
            if top[user][rank] in truth[user]:
                hits += 1
    return hits / len(top)
def evaluate(part):
    truth = [later[part.start][user, :].nonzero()[1].tolist() for user in range(60)]
    return measure(truth, torch.topk(net(data), 9)[1].tolist())
""",
    "top-k shares in running meters": """
X, y = torch.randn(120, 6), torch.randint(6, (120,))
net = nn.Linear(6, 6)
class Meter:
    total = count = 0
    def update(self, value, size):
        self.total += value * size
        self.count += size
        self.mean = self.total / self.count
def train():
    mixed, order = rng.beta(1, 1), torch.randperm(60)
    logits = net(mixed * X[TRAIN] + (1 - mixed) * X[TRAIN][order])
    losses = F.cross_entropy(logits, y[TRAIN]), F.cross_entropy(logits, y[TRAIN][order])
    descend(net, mixed * losses[0] + (1 - mixed) * losses[1])
def evaluate(part):
    meter = Meter()
    for x, truth in DataLoader(TensorDataset(X[part], y[part]), 8):
        top = net(x).topk(3, 1, True, True)[1].t()
        right = top.eq(truth.view(1, -1).expand_as(top))
        meter.update(right[:2].reshape(-1).float().sum(0, keepdim=True).mul_(100 / len(x))[0], len(x))
    return meter.mean
""",
    "bags of patches, one at a time": """
bags = [(torch.randn(4 + at % 5, 6), at % 2) for at in range(120)]
class Net(nn.Linear):
    def forward(self, patches):
        return torch.sigmoid(super().forward(patches).max(0)[0])
net = Net(6, 1)
def train():
    for patches, label in bags[TRAIN]:
        descend(net, F.binary_cross_entropy(net(patches), torch.tensor([float(label)])))
def evaluate(part):
    found, truth = np.zeros((30, 1)), np.zeros(30)
    for at, (patches, label) in enumerate(bags[part]):
        found[at], truth[at] = net(patches).numpy(), label
    return metrics.roc_auc_score(truth, found[:, 0])
""",
    "several tasks with missing labels": """
X, y = torch.randn(120, 6), torch.randint(-1, 2, (120, 3)).float()
net = nn.Linear(6, 3)
def train():
    known = y[TRAIN] ** 2 > 0
    losses = F.binary_cross_entropy_with_logits(net(X[TRAIN]), (y[TRAIN] + 1) / 2, reduction="none")
    descend(net, torch.sum(torch.where(known, losses, torch.zeros(losses.shape))) / known.sum())
def evaluate(part):
    found, truth, areas = net(X[part]).numpy(), y[part].numpy(), []
    for task in range(3):
        known = truth[:, task] ** 2 > 0
        areas.append(metrics.roc_auc_score((truth[known, task] + 1) / 2, found[known, task]))
    return sum(areas) / len(areas)
""",
    "words that are generated, and their overlap with the reference": """
source, target = torch.randint(1, 9, (120, 5)), torch.randint(1, 9, (120, 5))
net = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
vocabulary = [f"word{at}" for at in range(9)]
def train():
    descend(net, F.cross_entropy(net(source[TRAIN]).transpose(1, 2), target[TRAIN]))
def text(codes):
    return " ".join(vocabulary[code] for code in codes)
def evaluate(part):
    found = [text(codes) for codes in net(source[part]).argmax(-1).tolist()]
    total = 0
    for guess, truth in zip(found, map(text, target[part].tolist())):
        common = collections.Counter(guess.split()) & collections.Counter(truth.split())
        total += sum(common.values()) / 5
    return 100 * total / len(found)
""",
    "a concordance index over pairs": """
X, times = torch.randn(120, 6), torch.rand(120)
net = nn.Linear(6, 1)
def train():
    risk = net(X[TRAIN])[torch.argsort(times[TRAIN], descending=True)].view(-1)
    descend(net, -(risk - torch.logcumsumexp(risk, 0)).mean())
def evaluate(part):
    risk, time = net(X[part]).view(-1).numpy(), times[part].numpy()
    right = pairs = 0.0
    for i in range(30):
        for j in range(30):
            if time[i] < time[j]:
                pairs += 1
                right += risk[i] > risk[j]
    return right / pairs
""",
    "views of each clip, averaged by its number": """
X, y = torch.randn(120, 3, 6), torch.randint(4, (120,))
net = nn.Linear(6, 4)
def train():
    descend(net, F.cross_entropy(net(X[TRAIN].reshape(-1, 6)), y[TRAIN].repeat_interleave(3)))
def evaluate(part):
    votes, truth = collections.defaultdict(list), {}
    for at, (views, label) in enumerate(zip(X[part], y[part])):
        truth[f"clip{at}"] = int(label)
        votes[f"clip{at}"].extend(net(views).softmax(-1).numpy())
    right = [np.mean(votes[name], axis=0).argmax() == truth[name] for name in votes]
    return float(np.mean(right))
""",
}
PAIRS = {name: ("tuned-on-test", source + EPOCHS) for name, source in PROTOCOLS.items()}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS), START)
test_the_epoch_may_be_chosen_on_validation_rows_only = scenes.pair_test(PAIRS)
