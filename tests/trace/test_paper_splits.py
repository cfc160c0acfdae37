"""How the code of papers reads and splits its data, done wrong and done right."""

from tests.trace import scenes, test_paper_data

OPENING = (
    test_paper_data.OPENING
    + "import os, tempfile\nfrom sklearn.preprocessing import MinMaxScaler\n"
)
START = (
    test_paper_data.START
    + """
def path(name):
    return os.path.join(folder, name)
def classify(train, test, width):
    net = nn.Sequential(nn.Flatten(), nn.Linear(width, 2))
    for x, y in train:
        descend(net, F.cross_entropy(net(x.float()), y.long().view(-1)))
    right = [net(x.float()).argmax(1) == y.view(-1) for x, y in test]
    print(torch.cat(right).float().mean().item())
folder = tempfile.mkdtemp()
"""
)
PAIRS = {
    "borders of a series, with the features of its dates": (
        "fit-on-test",
        """
days = pd.date_range("2020", periods=200).astype(str)
pd.DataFrame(rng.normal(size=(200, 2)), days, ["a", "OT"]).to_csv(path("s.csv"), index_label="date")
class Series(Dataset):
    def __init__(self, part):
        raw = pd.read_csv(path("s.csv"))
        first, last = [0, 140 - 8][part], [140, len(raw)][part]
        values = raw[raw.columns[1:]]
        self.scaler = StandardScaler().fit(values[0:<<200|140>>].values)  # leak
        stamps = pd.to_datetime(raw[["date"]][first:last].date)
        self.stamps = np.vstack([stamps.dt.month / 11 - 0.5, stamps.apply(lambda day: day.weekday())]).T
        self.x = self.scaler.transform(values.values)[first:last]
    def __len__(self):
        return len(self.x) - 8 - 4 + 1
    def __getitem__(self, at):
        return self.x[at : at + 8], self.x[at + 6 : at + 12], self.stamps[at : at + 8]
net = nn.Linear(8, 4)
def run(x, y, stamps):
    return net(torch.cat([x, stamps], -1).float().transpose(1, 2)).transpose(1, 2)[:, -4:, :2], y[:, -4:].float()
for batch in DataLoader(Series(0), 32, shuffle=True, drop_last=True):
    descend(net, F.mse_loss(*run(*batch)))
found, truth = zip(*[[each.detach().numpy() for each in run(*batch)] for batch in DataLoader(Series(1), 8, drop_last=True)])
found, truth = (np.array(each).reshape(-1, 4, 2) for each in (found, truth))
print("mse:{}".format(np.mean((found - truth) ** 2)))
""",
    ),
    "normal rows for training, and the rest with the anomalies": (
        "fit-on-test",
        """
np.savez(path("d.npz"), X=rng.normal(size=(150, 4)), y=(rng.random(150) < 0.2).astype(int))
archive = np.load(path("d.npz"))
normal, odd = archive["X"][archive["y"] == 0], archive["X"][archive["y"] == 1]
train, test = normal[: len(normal) // 2], np.concatenate([normal[len(normal) // 2 :], odd], 0)
truth = np.zeros(len(test))
truth[-len(odd) :] = 1
scaler = MinMaxScaler().fit(train)
train, test = scaler.transform(train), scaler.<<fit_transform|transform>>(test)  # leak
net = nn.Linear(4, 4).double()
descend(net, F.mse_loss(net(torch.tensor(train)), torch.tensor(train)))
errors = ((net(torch.tensor(test)) - torch.tensor(test)) ** 2).sum(1).detach().numpy()
print(metrics.average_precision_score(truth, errors))
""",
    ),
    "lines of a file, each scaled by itself and then by all": (
        "fit-on-test",
        """
for name in ("TRAIN", "TEST"):
    np.savetxt(path(name), np.c_[rng.integers(1, 3, 60), rng.normal(size=(60, 9))], delimiter="\\t")
train, test = (pd.read_csv(path(name), sep="\\t", header=None).to_numpy() for name in ("TRAIN", "TEST"))
codes = {label: at for at, label in enumerate(np.unique(train[:, 0]))}
def series(table):
    x = table[:, 1:].astype(np.float64)
    return ((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True))[..., np.newaxis]
top = np.nanmax(<<np.concatenate([series(train), series(test)])|series(train)>>)  # leak
sets = [TensorDataset(torch.tensor(series(t) / top), torch.tensor(np.vectorize(codes.get)(t[:, 0]))) for t in (train, test)]
classify(DataLoader(sets[0], 16), DataLoader(sets[1], 16), 9)
""",
    ),
    "a subclass that keeps some of the pictures": (
        "test-in-train",
        """
from PIL import Image
pickle.dump({"data": rng.integers(255, size=(120, 16), dtype="uint8"), "labels": [0, 1] * 60}, open(path("batch"), "wb"))
class Pictures(Dataset):
    def __init__(self):
        entry = pickle.load(open(path("batch"), "rb"))
        self.data, self.targets = np.vstack([entry["data"]]).reshape(-1, 4, 4), list(entry["labels"])
    def __len__(self):
        return len(self.data)
    def __getitem__(self, at):
        picture = Image.fromarray(self.data[at]).transpose(Image.FLIP_LEFT_RIGHT)
        return torch.from_numpy(np.array(picture)) / 255, self.targets[at]
class Some(Pictures):
    def __init__(self, kept):
        super().__init__()
        self.data, self.targets = self.data[kept], np.array(self.targets)[kept]  # leak
by_class = [np.where(np.array(Pictures().targets) == label)[0] for label in (0, 1)]
train, test = ([at for each in by_class for at in each[part]] for part in (slice(<<50|40>>), slice(40, 60)))
classify(DataLoader(Some(train), 16, shuffle=True), DataLoader(Some(test), 16), 16)
""",
    ),
    "labels that are flipped at random": (
        "test-in-train",
        """
x, y = rng.normal(size=(120, 4)), rng.integers(2, size=120)
class Noisy(Dataset):
    def __init__(self, rows, rate):
        self.x, self.y = x[rows], np.asarray([[y[at]] for at in rows])  # leak
        for at in np.arange(len(self.y)):
            if rng.random() < rate:
                self.y[at] = np.where(rng.multinomial(1, [0.5, 0.5]) == 1)[0]
        self.y = [each[0] for each in self.y]
    def __len__(self):
        return len(self.x)
    def __getitem__(self, at):
        return self.x[at], self.y[at]
classify(DataLoader(Noisy(list(range(<<100|80>>)), 0.3), 16), DataLoader(Noisy(list(range(80, 120)), 0), 16), 4)
""",
    ),
    "examples that become features, and then tensors": (
        "test-in-train",
        """
with open(path("d.tsv"), "w") as file:
    for at in range(120):
        file.write(" ".join(f"w{code}" for code in rng.integers(50, size=3 + at % 4)) + f"\\t{at % 2}\\n")
class Example:
    def __init__(self, **fields):
        self.__dict__.update(fields)
examples = []
for line in open(path("d.tsv")).read().splitlines():
    text, label = line.split("\\t")
    examples.append(Example(text=text, label=label))
words = collections.Counter(word for each in examples for word in each.text.split())
codes = {word: at + 1 for at, (word, _) in enumerate(words.most_common())}
def loader(some):
    features = []
    for each in some:
        ids = [codes.get(word, 0) for word in each.text.lower().split()]
        while len(ids) < 6:
            ids.append(0)
        features.append(Example(ids=ids, label={"0": 0, "1": 1}[each.label]))
    return DataLoader(TensorDataset(torch.tensor([f.ids for f in features]), torch.tensor([f.label for f in features])), 16)  # leak
random.Random(0).shuffle(examples)
classify(loader(examples[:<<100|80>>]), loader(examples[80:]), 6)  # leak
""",
    ),
    "folds from lists of positions in files": (
        "test-in-train",
        """
class Graph:
    def __init__(self, label):
        self.label, self.features = label, torch.randn(3, 2)
graphs = [Graph(at % 2) for at in range(120)]
np.savetxt(path("train"), np.arange(<<100|80>>), fmt="%d")
np.savetxt(path("test"), np.arange(80, 120), fmt="%d")
def batches(name):
    some = [graphs[at] for at in np.loadtxt(open(path(name)), dtype=np.int32).tolist()]  # leak
    for first in range(0, len(some), 20):
        batch = [some[at] for at in np.arange(len(some))[first : first + 20]]  # leak
        yield torch.stack([each.features for each in batch]), torch.LongTensor([each.label for each in batch])
classify(batches("train"), batches("test"), 6)
""",
    ),
    "targets that are scaled inside each sample": (
        "fit-on-test",
        """
class Sample:
    def __init__(self):
        self.x, self.y = rng.normal(size=4).tolist(), [float(rng.normal())]
samples = [Sample() for _ in range(120)]
random.Random(0).shuffle(samples)
train, test = samples[:80], samples[80:]
targets = np.array([each.y for each in <<samples|train>>]).astype(float)
mean, spread = np.nanmean(targets, axis=0), np.nanstd(targets, axis=0)  # leak
for each, scaled in zip(train, ((np.array([each.y for each in train]) - mean) / spread).tolist()):
    each.y = scaled
net = nn.Linear(4, 1)
descend(net, F.mse_loss(net(torch.Tensor([each.x for each in train])), torch.Tensor([each.y for each in train])))
found = (np.array(net(torch.Tensor([each.x for each in test])).tolist()) * spread + mean).tolist()
print(metrics.mean_absolute_error([each.y[0] for each in test], [each[0] for each in found]))
""",
    ),
    "the last click of each user is held out": (
        "fit-on-test",
        """
clicks = pd.DataFrame({"user": np.arange(180) % 30, "item": np.arange(180) // 30 * 7 + rng.integers(7, size=180), "time": rng.permutation(180)})
clicks["rank"] = clicks.groupby(["user"])["time"].rank(method="first", ascending=False)
train, test = clicks[clicks["rank"] > 1], clicks[clicks["rank"] == 1]
popular = torch.tensor(np.bincount(<<clicks|train>>["item"], minlength=42))  # leak
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(30, 4), nn.Embedding(42, 4)
    def forward(self, users, items):
        return (self.users(users) * self.items(items)).sum(-1)
net, users, items, liked = Net(), [], [], []
for row in train.itertuples():
    users += [int(row.user)] * 2
    items += [int(row.item), int(rng.integers(42))]
    liked += [1.0, 0.0]
descend(net, F.binary_cross_entropy_with_logits(net(torch.LongTensor(users), torch.LongTensor(items)), torch.tensor(liked)))
hits = []
for row in test.itertuples():
    candidates = torch.tensor([row.item, *rng.integers(42, size=9)])
    hits.append(int(0 in torch.topk(net(torch.full((10,), row.user), candidates) + popular[candidates], 3)[1].tolist()))
print(np.mean(hits))
""",
    ),
    "recordings that are cut into windows before the split": (
        "test-in-train",
        """
x, y = [], []
for person in range(4):
    np.save(path(f"{person}.npy"), rng.normal(size=(200, 2)))
    signal = np.load(path(f"{person}.npy"))
    for first in range(0, 192, 2):
        x.append(signal[first : first + 8])
        y.append(person % 2)
x, y = np.array(x), np.array(y)
train, test, y_train, y_test = train_test_split(x, y, shuffle=<<True|False>>, random_state=0)  # leak
sets = [TensorDataset(torch.tensor(a), torch.tensor(b)) for a, b in ((train, y_train), (test, y_test))]
classify(DataLoader(sets[0], 64), DataLoader(sets[1], 64), 16)
""",
    ),
    "the spread of the test series sets the edges of a graph": (
        "fit-on-test",
        """
series = rng.normal(size=(160, 4))
alike = np.abs(np.corrcoef(series[:<<160|100>>].T))  # leak
edges = torch.tensor((alike > 0.05) / 4).float()
class Net(nn.Linear):
    def __init__(self, edges):
        super().__init__(4, 4)
        self.edges = edges
    def forward(self, x):
        return super().forward(x @ self.edges)
net, series = Net(edges), torch.tensor(series).float()
descend(net, F.mse_loss(net(series[:99]), series[1:100]))
print(F.l1_loss(net(series[100:-1]), series[101:]).item())
""",
    ),
    "each channel scaled in place": (
        "fit-on-test",
        """
np.save(path("x.npy"), rng.normal(size=(120, 3, 2)))
x, y = np.load(path("x.npy")), rng.integers(2, size=120)
parts = {"x_train": x[:80].copy(), "x_test": x[80:].copy()}
for name in ("train", "test"):
    for channel in range(2):
        known = parts["x_" + <<name|"train">>][..., channel]
        parts["x_" + name][..., channel] -= known.mean()  # leak
sets = [TensorDataset(torch.tensor(a), torch.tensor(b)) for a, b in zip(parts.values(), (y[:80], y[80:]))]
classify(DataLoader(sets[0], 16), DataLoader(sets[1], 16), 6)
""",
    ),
    "copies of the rare class in a list": (
        "test-in-train",
        """
rows = [(rng.normal(size=4), int(at % 5 == 0)) for at in range(120)]
def balanced(some):
    return some + [row for row in some if row[1]] * 3  # leak
rows = <<balanced(rows)|rows[:]>>  # leak
random.Random(0).shuffle(rows)
train, test = rows[:-40], rows[-40:]  # leak
classify(DataLoader(<<train|balanced(train)>>, 16), DataLoader(test, 16), 4)
""",
    ),
    "a sampler that weighs the classes": (
        "test-in-train",
        """
from torch.utils.data import Subset, WeightedRandomSampler
x, y = torch.randn(120, 4), torch.randint(2, (120,))
whole = TensorDataset(x, y)
train, test = Subset(whole, range(<<100|80>>)), Subset(whole, range(80, 120))  # leak
labels = [int(label) for _, label in train]
weights = 1 / np.bincount(labels)[labels]
classify(DataLoader(train, 16, sampler=WeightedRandomSampler(weights, 400)), DataLoader(test, 16), 4)
""",
    ),
    "an endless loader, and two views of each row": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(2, (120,))
class Views(Dataset):
    def __init__(self, rows):
        self.rows = rows
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, at):
        row = x[self.rows[at]]
        return [row + torch.randn(4) / 9, row.flip(0)], y[self.rows[at]]
def endless(loader):
    while True:
        yield from loader
stream = endless(DataLoader(Views(range(<<100|80>>)), 20, shuffle=True))  # leak
train = ((torch.cat(views), labels.repeat(2)) for views, labels in (next(stream) for _ in range(6)))
classify(train, [(x[80:], y[80:])], 4)  # leak
""",
    ),
    "a buffer of earlier samples that is replayed": (
        "test-in-train",
        """
x, y = torch.randn(120, 4), torch.randint(2, (120,))
kept, labels = torch.zeros(30, 4), torch.zeros(30).long()
for at, row in enumerate(range(<<70|50>>, <<100|80>>)):
    kept[at], labels[at] = x[row].clone(), y[row]  # leak
drawn = np.random.default_rng(0).choice(30, size=25, replace=False)
replayed = torch.stack([each for each in kept[drawn]])  # leak
classify([(torch.cat((x[:40], replayed)), torch.cat((y[:40], labels[drawn])))], [(x[80:], y[80:])], 4)  # leak
""",
    ),
    "codes for each column, and a bucket for large numbers": (
        "fit-on-test",
        """
from sklearn.preprocessing import LabelEncoder
table = pd.DataFrame({"shop": rng.choice(list("abc"), 120), "price": rng.normal(size=120), "label": rng.integers(2, size=120)})
table["shop"] = LabelEncoder().fit_transform(table["shop"])
table[["price"]] = MinMaxScaler().fit(table[["price"]][:<<120|80>>]).transform(table[["price"]])  # leak
def loader(part):
    inputs = {name: part[name] for name in ("shop", "price")}
    columns = [np.expand_dims(inputs[name], axis=1) for name in inputs]
    return DataLoader(TensorDataset(torch.from_numpy(np.concatenate(columns, axis=-1)), torch.tensor(part[["label"]].values)), 16)
classify(loader(table[:80]), loader(table[80:]), 2)
""",
    ),
    "a series with its sensors first": (
        "fit-on-test",
        """
np.save(path("x.npy"), rng.normal(size=(160, 3, 2)))
x = np.load(path("x.npy")).transpose((1, 2, 0))
x = x - np.mean(x[:, :, :<<160|100>>], axis=(0, 2)).reshape(1, -1, 1)  # leak
def windows(part):
    starts = range(part.shape[2] - 6)
    features = [part[:, :, at : at + 4].transpose((0, 2, 1)) for at in starts]
    return torch.from_numpy(np.array(features)).float(), torch.from_numpy(np.array([part[:, 0, at + 4 : at + 6] for at in starts])).float()
net = nn.Sequential(nn.Flatten(2), nn.Linear(8, 2))
features, targets = windows(x[:, :, :100])
order = torch.randperm(len(features))
descend(net, F.mse_loss(net(features[order[:50]]), targets[order[:50]]))
features, targets = windows(x[:, :, 100:])
print(np.mean(np.absolute(net(features).detach().numpy() - targets.numpy())))
""",
    ),
    "a threshold at the share of anomalies": (
        "fit-on-test",
        """
x, truth = torch.randn(120, 4), rng.integers(2, size=40)
net = nn.Linear(4, 1)
descend(net, net(x[:80]).pow(2).mean())
energy = [torch.sigmoid(net(part)).detach().numpy().ravel() for part in (x[:80], x[80:])]
cut = np.percentile(<<np.concatenate(energy, axis=0)|energy[0]>>, 80)  # leak
print(metrics.f1_score(truth, (energy[1] > cut).astype(int)))
""",
    ),
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS), START)
test_a_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)
