"""Models and searches as papers write them, with a choice on test rows or on validation rows."""

from tests.trace import scenes, test_paper_protocols

OPENING = (
    test_paper_protocols.OPENING
    + """
import argparse, copy, io, json, logging, os, pickle, tempfile
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
"""
)
START = (
    test_paper_protocols.START
    + """
X, y = torch.randn(120, 6), torch.randint(3, (120,))
net = nn.Linear(6, 3)
def train():
    descend(net, F.cross_entropy(net(X[TRAIN]), y[TRAIN]))
def accuracy(net, x, y):
    with torch.no_grad():
        return net(x).max(1)[1].eq(y).sum().item() / len(y)
"""
)
CHOICES = {
    "an early stopper with a counter and a checkpoint": """
class Stopper:
    best, counter, stop = None, 0, False
    def __call__(self, loss, model, path):
        score = -loss
        if self.best is None:
            self.best = score
            torch.save(model.state_dict(), path)
        elif score < self.best + 0:  # leak
            self.counter += 1
            self.stop = self.counter >= 9
        else:
            self.best, self.counter = score, 0
            torch.save(model.state_dict(), path)
stopper, path = Stopper(), os.path.join(tempfile.mkdtemp(), "best.pth")
for epoch in range(4):
    train()
    losses = [F.cross_entropy(net(X[<<TEST|VAL>>]), y[<<TEST|VAL>>]).detach().cpu()]
    stopper(np.average(losses), net, path)
    if stopper.stop:
        break
net.load_state_dict(torch.load(path))
print(accuracy(net, X[TEST], y[TEST]))
""",
    "a logger that keeps a table for each run": """
results = [[] for _ in range(2)]
for run in range(2):
    net.reset_parameters()
    for epoch in range(3):
        train()
        results[run].append(tuple(accuracy(net, X[p], y[p]) for p in (TRAIN, VAL, TEST)))
table, best = 100 * torch.tensor(results), []
for each in table:
    best.append((each[:, 0].max().item(), each[each[:, <<2|1>>].argmax(), 2].item()))  # leak
final = torch.tensor(best)[:, 1]
print(f"Final test: {final.mean():.2f} +- {final.std():.2f}")
""",
    "the best of each run, along an axis": """
results = np.zeros((2, 3, 2))
for run in range(2):
    net.reset_parameters()
    for epoch in range(3):
        train()
        results[run, epoch] = [accuracy(net, X[p], y[p]) for p in (VAL, TEST)]
curves = results.transpose(2, 0, 1)
print(<<curves[1].max(axis=1)|curves[1].mean(0)[curves[0].mean(0).argmax()]>>.mean())  # leak
""",
    "a chosen checkpoint, and then a count by hand": """
best = -1
for epoch in range(4):
    train()
    if (watched := accuracy(net, X[<<TEST|VAL>>], y[<<TEST|VAL>>])) > best:  # leak
        best, kept = watched, copy.deepcopy(net)
def rank_of_first():
    return float(np.mean(kept(X[TEST]).argsort(1).argsort(1)[:, 0].numpy()))
print(rank_of_first())
""",
    "means over runs, beside a figure of another shape": """
results = []
for run in range(2):
    net.reset_parameters()
    order, best = torch.randperm(120), -1
    for epoch in range(3):
        descend(net, F.cross_entropy(net(X[order[TRAIN]]), y[order[TRAIN]]))
        watched, result = (accuracy(net, X[order[p]], y[order[p]]) for p in (<<TEST|VAL>>, TEST))
        if watched > best:  # leak
            best, final = watched, result
    results.append([final, best, np.ones(4)])
mean, _, _ = np.mean(np.array(results, dtype=object), axis=0) * 100
print(mean)
""",
    "a mean over random splits": """
finals = []
for run in range(3):
    net.reset_parameters()
    order, best = torch.randperm(120), -1
    for epoch in range(3):
        descend(net, F.cross_entropy(net(X[order[TRAIN]]), y[order[TRAIN]]))
        watched = accuracy(net, X[order[<<TEST|VAL>>]], y[order[<<TEST|VAL>>]])
        if watched > best:  # leak
            best, final = watched, accuracy(net, X[order[TEST]], y[order[TEST]])
    finals.append(final)
print(np.mean(finals), np.std(finals))
""",
    "histories whose last two items are held out": """
path = os.path.join(tempfile.mkdtemp(), "clicks.txt")
np.savetxt(path, rng.integers(1, 30, (40, 7)), fmt="u%d" + " %d" * 6)
histories = [[int(item) for item in line.split()[1:]] for line in open(path).readlines()]
net = nn.Sequential(nn.EmbeddingBag(30, 4), nn.Linear(4, 30))
class Examples(Dataset):
    def __init__(self, sequences):
        self.sequences = sequences
    def __len__(self):
        return len(self.sequences)
    def __getitem__(self, at):
        items = self.sequences[at]
        return torch.tensor(([0] * 5 + items[:-1])[-5:]), torch.tensor(items[-1])
known = Examples([each[:-2][:end] for each in histories for end in range(2, 5)])
held_out = {60: Examples([each[:-1] for each in histories]), 90: Examples(histories)}
def hits(part):
    batches = DataLoader(held_out[part.start], 20)
    return torch.cat([(net(x).topk(9)[1] == item[:, None]).any(1) for x, item in batches]).float().mean()
best = -1
for epoch in range(4):
    for x, item in DataLoader(known, 40, shuffle=True):
        descend(net, F.cross_entropy(net(x), item))
    if (watched := hits(<<TEST|VAL>>)) > best:  # leak
        best, kept = watched, copy.deepcopy(net.state_dict())
net.load_state_dict(kept)
print(hits(TEST))
""",
    "a threshold on the ranks of outputs that were stored beside their labels": """
from scipy.stats import rankdata
train()
def f1(part, share):
    both = np.array([net(X[part])[:, 0].tolist(), (y[part] == 0).float().tolist()])
    return metrics.f1_score(both[1], rankdata(both[0]) > share * 30)
shares = [0.2, 0.4, 0.6]
found = [f1(<<TEST|VAL>>, share) for share in shares]
print(f1(TEST, shares[found.index(max(found))]))  # leak
""",
    "a history in a frame": """
history = []
for epoch in range(4):
    train()
    history.append({"epoch": epoch, "val": accuracy(net, X[VAL], y[VAL]), "test": accuracy(net, X[TEST], y[TEST])})
history = pd.DataFrame(history)
print(history.loc[history["<<test|val>>"].idxmax(), "test"])  # leak
""",
    "a history in an array that is filled in": """
history = np.zeros((4, 2))
for epoch in range(4):
    train()
    history[epoch, 0] = accuracy(net, X[VAL], y[VAL])
    history[epoch, 1] = accuracy(net, X[TEST], y[TEST])
print(history[np.argmax(history[:, <<1|0>>]), 1])  # leak
""",
    "a history of lists in a dict": """
history = collections.defaultdict(list)
for epoch in range(4):
    train()
    for name, part in (("val", VAL), ("test", TEST)):
        history[name].append(accuracy(net, X[part], y[part]))
watched = history["<<test|val>>"]
print("best: %.4f" % history["test"][watched.index(max(watched))])  # leak
""",
    "several figures that are each kept at their best": """
best, kept = np.zeros(2) - 1, np.zeros(2)
def both(part):
    found = net(X[part]).argmax(1)
    return np.array([metrics.accuracy_score(y[part], found), metrics.f1_score(y[part], found, average="macro")])
for epoch in range(4):
    train()
    watched, result = both(<<TEST|VAL>>), both(TEST)
    for at in range(2):
        if watched[at] >= best[at]:  # leak
            best[at], kept[at] = watched[at], result[at]
print("\\t".join(["%.5f" % each for each in kept]))
""",
    "the best of several figures in a namespace": """
state = argparse.Namespace(best={"acc": -1}, weights=None)
for epoch in range(4):
    train()
    figures = {"acc": accuracy(net, X[<<TEST|VAL>>], y[<<TEST|VAL>>])}
    is_best = figures["acc"] > state.best["acc"]  # leak
    if is_best:  # leak
        state.best = figures
        state.weights = {name: each.clone() for name, each in net.state_dict().items()}
net.load_state_dict(state.weights)
logging.getLogger("paper").warning("test %s", json.dumps({"acc": accuracy(net, X[TEST], y[TEST])}))
""",
    "a threshold from the curve of precision and recall": """
train()
def chances(part):
    return net(X[part]).softmax(1)[:, 0].detach().numpy(), (y[part] == 0).numpy()
found, truth = chances(<<TEST|VAL>>)
precision, recall, cuts = metrics.precision_recall_curve(truth, found)
cut = cuts[np.nanargmax((2 * precision * recall / (precision + recall + 1e-9))[:-1])]  # leak
found, truth = chances(TEST)
print(metrics.f1_score(truth, found >= cut))
""",
    "a threshold from a search with counts by hand": """
train()
def f1(part, cut):
    found, truth = net(X[part])[:, 0].detach().numpy() > cut, (y[part] == 0).numpy()
    right, false, missed = np.sum(found * truth), np.sum(found * (1 - truth)), np.sum((1 - found) * truth)
    precision, recall = right / (right + false + 1e-5), right / (right + missed + 1e-5)
    return 2 * precision * recall / (precision + recall + 1e-5), precision, recall
best, chosen, cut = (-1.0, -1.0, -1.0), 0.0, -1.0
for _ in range(8):
    cut += 0.25
    result = f1(<<TEST|VAL>>, cut)
    if result[0] > best[0]:  # leak
        best, chosen = result, cut
print(f1(TEST, chosen))
""",
    "the strength of a probe on frozen features": """
train()
features = net(X).detach().numpy()
scores = {c: SVC(C=c).fit(features[TRAIN], y[TRAIN]).score(features[<<TEST|VAL>>], y[<<TEST|VAL>>]) for c in (0.1, 1, 10)}
c = sorted(scores.items(), key=lambda pair: -pair[1])[0][0]  # leak
print(SVC(C=c).fit(features[TRAIN], y[TRAIN]).score(features[TEST], y[TEST]))
""",
    "a blend of two heads": """
train()
other = LogisticRegression().fit(X[TRAIN], y[TRAIN])
def blended(part, share):
    chances = share * net(X[part]).softmax(1).detach() + (1 - share) * torch.tensor(other.predict_proba(X[part]))
    return 100 * float(chances.topk(1, 1)[1].t().eq(y[part].view(1, -1)).float().sum()) / 30
best, chosen = 0, 0
for share in [at / 4 for at in range(5)]:
    if (result := blended(<<TEST|VAL>>, share)) > best:  # leak
        best, chosen = result, share
print(blended(TEST, chosen))
""",
    "checkpoints of each epoch, of which one is loaded": """
folder, losses = tempfile.mkdtemp(), []
for epoch in range(4):
    train()
    torch.save(net.state_dict(), "{}/{}.pkl".format(folder, epoch))
    losses.append(F.cross_entropy(net(X[<<TEST|VAL>>]), y[<<TEST|VAL>>]).data.item())
    if losses[-1] <= min(losses):  # leak
        best = epoch
net.load_state_dict(torch.load("{}/{}.pkl".format(folder, best)))
print(accuracy(net, X[TEST], y[TEST]))
""",
    "a network that takes a dict and gives one": """
class Net(nn.Linear):
    def forward(self, batch):
        logits = super().forward(batch["x"])
        return {"logits": logits, "loss": F.cross_entropy(logits, batch["y"])}
    def figures(self, batch):
        return {"acc": (self(batch)["logits"].argmax(-1) == batch["y"]).float().mean()}
net, best = Net(6, 3), (-1, 0)
for epoch in range(4):
    descend(net, net({"x": X[TRAIN], "y": y[TRAIN]})["loss"])
    watched, result = (net.figures({"x": X[p], "y": y[p]})["acc"].item() for p in (<<TEST|VAL>>, TEST))
    best = max(best, (watched, result))  # leak
print(best[1])
""",
    "a network that steps and measures itself": """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 3)
        self.optimiser = torch.optim.SGD(self.parameters(), 0.3)
    def forward(self, x, labels, learn):
        logits = self.layer(x)
        if learn:
            self.optimiser.zero_grad()
            F.cross_entropy(logits, labels).backward()
            self.optimiser.step()
        return (logits.argmax(1) == labels).sum().item() / len(x)
net, best, final = Net(), -1, 0
for epoch in range(4):
    net(X[TRAIN], y[TRAIN], True)
    watched = net(X[<<TEST|VAL>>], y[<<TEST|VAL>>], False)
    if watched > best:  # leak
        best, final = watched, net(X[TEST], y[TEST], False)
print(final)
""",
    "a network that keeps its graph and is given node numbers": """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.layer = nn.Embedding.from_pretrained(X), nn.Linear(6, 3)
    def forward(self, nodes):
        return self.layer(self.features(torch.LongTensor(nodes)))
net, order, best = Net(), rng.permutation(120), -1
labels = y.numpy().reshape(-1, 1)
for epoch in range(4):
    nodes = list(order[TRAIN])
    random.shuffle(nodes)
    descend(net, F.cross_entropy(net(nodes), torch.LongTensor(labels[np.array(nodes)]).squeeze()))
    watched, result = (metrics.f1_score(labels[order[p]], net(order[p]).data.numpy().argmax(axis=1), average="micro") for p in (<<TEST|VAL>>, TEST))
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "a network that keeps its features and is given nothing": """
class Net(nn.Linear):
    def forward(self):
        return super().forward(self.inputs)
net, best = Net(6, 3), -1
net.inputs = X
for epoch in range(4):
    descend(net, F.cross_entropy(net()[TRAIN], y[TRAIN]))
    found = net().argmax(1)
    watched, result = ((found[p] == y[p]).float().mean().item() for p in (<<TEST|VAL>>, TEST))
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "tables of users and items, which are multiplied outside the network": """
pairs = [(user, int(item)) for user in range(20) for item in rng.choice(30, 6, replace=False)]
random.Random(seed).shuffle(pairs)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = (nn.Parameter(torch.randn(n, 4)) for n in (20, 30))
    def forward(self):
        return self.users * 2, self.items * 2
net, best = Net(), -1
held_out = {p.start: {user: set(rng.choice(30, 3).tolist()) for user in range(20)} for p in (VAL, TEST)}
def recall(part):
    (users, items), liked, shares = net(), held_out[part.start], []
    for _, user in enumerate(liked):
        top = np.argsort(-torch.matmul(users[user], items.transpose(0, 1)).detach().numpy())[:9]
        shares.append(len(liked[user].intersection(top.tolist())) / len(liked[user]))
    return sum(shares) / len(shares)
for epoch in range(4):
    batch, (users, items) = np.array(pairs[TRAIN]), net()
    good = (users[batch[:, 0]] * items[batch[:, 1]]).sum(1)
    bad = (users[batch[:, 0]] * items[rng.integers(30, size=60)]).sum(1)
    descend(net, -torch.log(torch.sigmoid(good - bad)).mean())
    if (watched := recall(<<TEST|VAL>>)) > best:  # leak
        best, kept = watched, copy.deepcopy(net)
net = kept
print(recall(TEST))
""",
    "sequences whose last items are held out": """
history = {user: rng.integers(1, 30, 7).tolist() for user in range(40)}
net = nn.Sequential(nn.EmbeddingBag(30, 4), nn.Linear(4, 30))
class Cut(Dataset):
    def __init__(self, end):
        self.end, self.sequences = end, list(history.values())
    def __len__(self):
        return len(self.sequences)
    def __getitem__(self, user):
        items = self.sequences[user]
        return torch.tensor(items[self.end - 4 : self.end]), torch.tensor(items[self.end])
loaders, best = {end: DataLoader(Cut(end), 20) for end in (4, 5, 6)}, -1
def hits(end):
    found = [(net(x).topk(9)[1] == item[:, None]).any(1) for x, item in loaders[end]]
    return torch.cat(found).float().mean().item()
for epoch in range(4):
    for x, item in loaders[4]:
        descend(net, F.cross_entropy(net(x), item))
    watched, result = hits(<<6|5>>), hits(6)
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "a generator and a critic": """
maker, best = nn.Linear(2, 6), -1
critic, odd = nn.Linear(6, 1), (y == 0).numpy()
for epoch in range(4):
    fake = maker(torch.randn(60, 2))
    real = F.binary_cross_entropy_with_logits(critic(X[TRAIN]), torch.ones(60, 1))
    descend(critic, real + F.binary_cross_entropy_with_logits(critic(fake.detach()), torch.zeros(60, 1)))
    descend(maker, -critic(fake).mean())
    def area(part):
        errors = torch.zeros(size=(30,))
        for at in range(3):
            errors[at * 10 : at * 10 + 10] = critic(X[part][at * 10 : at * 10 + 10]).reshape(10)
        false, true, _ = metrics.roc_curve(odd[part], errors.detach())
        return metrics.auc(false, true)
    watched, result = area(<<TEST|VAL>>), area(TEST)
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "a forecast that is fed its own outputs": """
series, best = torch.randn(120, 1), -1e9
net = nn.Linear(4, 1)
def error(part):
    window, found = series[part.start - 4 : part.start].t(), []
    for _ in range(30):
        found.append(net(window))
        window = torch.cat([window[:, 1:], found[-1]], 1)
    return -math.sqrt(metrics.mean_squared_error(series[part], torch.cat(found).detach()))
for epoch in range(4):
    windows = series[TRAIN, 0].unfold(0, 5, 1)
    descend(net, F.mse_loss(net(windows[:, :4]), windows[:, 4:]))
    watched, result = error(<<TEST|VAL>>), error(TEST)
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "samples from a predicted distribution": """
target, best = torch.randn(120), -1e9
def likelihood(part):
    mean, spread, _ = net(X[part]).chunk(3, -1)
    return torch.distributions.Normal(mean.squeeze(), F.softplus(spread).squeeze() + 1)
def loss(part):
    median = likelihood(part).sample((9,)).median(0).values
    return -(torch.sum(torch.abs(median - target[part])) / torch.sum(torch.abs(target[part]))).item()
for epoch in range(4):
    descend(net, -likelihood(TRAIN).log_prob(target[TRAIN]).mean())
    watched, result = loss(<<TEST|VAL>>), loss(TEST)
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "a slow copy of the weights": """
slow, best = copy.deepcopy(net), -1
for epoch in range(4):
    train()
    for mean, each in zip(slow.parameters(), net.parameters()):
        mean.data.mul_(0.5).add_(each.data, alpha=0.5)
    watched, result = (accuracy(slow, X[p], y[p]) for p in (<<TEST|VAL>>, TEST))
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "a step with a closure": """
optimiser, best = torch.optim.LBFGS(net.parameters(), max_iter=2), -1
def closure():
    optimiser.zero_grad()
    loss = F.cross_entropy(net(X[TRAIN]), y[TRAIN])
    loss.backward()
    return loss
for epoch in range(4):
    optimiser.step(closure)
    watched, result = (accuracy(net, X[p], y[p]) for p in (<<TEST|VAL>>, TEST))
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "einops and einsum around the network": """
best = -1
def logits(part):
    steps = X[part].view(-1, 1, 6).repeat(1, 4, 1)
    hidden = net(torch.einsum("btf->tbf", steps).reshape(-1, 6)).view(4, -1, 3)
    return torch.einsum("tbc,t->bc", hidden, torch.ones(4))
for epoch in range(4):
    descend(net, F.cross_entropy(logits(TRAIN), y[TRAIN]))
    watched, result = ((logits(p).argmax(1) == y[p]).float().mean().item() for p in (<<TEST|VAL>>, TEST))
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
    "predictions that go through a file of text": """
best, path = -1, os.path.join(tempfile.mkdtemp(), "found.txt")
def through_file(part):
    with open(path, "w") as file:
        for guess, label in zip(net(X[part]).argmax(1).tolist(), y[part].tolist()):
            file.write(f"{guess} {label}\\n")
    lines = [line.split() for line in open(path)]
    return sum(guess == label for guess, label in lines) / len(lines)
for epoch in range(4):
    train()
    watched, result = through_file(<<TEST|VAL>>), through_file(TEST)
    if watched > best:  # leak
        best, final = watched, result
print(final)
""",
}
PAIRS = {name: ("tuned-on-test", source) for name, source in CHOICES.items()}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS), START)
test_a_choice_may_go_by_validation_rows_only = scenes.pair_test(PAIRS)
