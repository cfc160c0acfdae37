"""Data in lists, dicts and objects; files as rows; long loops; errors that become predictions."""

from tests.trace import scenes
from tests.trace.scripts import DATA

OPENING = (
    DATA
    + """
import collections, csv, glob, os, pathlib, shutil, tempfile
import cv2, h5py
from PIL import Image, ImageOps
from caulk.flow import pacing
USUAL = pacing.BUSY_PASSES
SEEDS = iter(range(1000))

def written(name, lines):
    path = os.path.join(tempfile.mkdtemp(), name)
    with open(path, "w") as file:
        file.write("\\n".join(lines))
    return path

def pictures(rng, count=60, copies=0):
    root = tempfile.mkdtemp()
    for label in "01":
        os.mkdir(f"{root}/{label}")
        for at in range(count // 2):
            pixels = rng.integers(0, 200, (6, 6), dtype="uint8") + 50 * int(label)
            Image.fromarray(pixels).save(f"{root}/{label}/{at:02}.png")
        for at in range(copies):
            shutil.copy(f"{root}/{label}/{at:02}.png", f"{root}/{label}/copy{at}.png")
    return root
"""
)
START = """
pacing.BUSY_PASSES = USUAL
rng = np.random.default_rng(next(SEEDS))
X = rng.normal(size=(200, 3))
y = (X[:, 0] + rng.normal(size=200) > 0).astype(int)
"""
TEXT = """
X = np.random.default_rng(next(SEEDS)).normal(size=(200, 2)).tolist()
lines = [f"{a},{b},{int(a + b > 0)}" for a, b in X]
"""
BY_RECORDS = """
model = KNN().fit([[r["a"], r["b"]] for r in train], [r["label"] for r in train])
print(model.score([[r["a"], r["b"]] for r in test], [r["label"] for r in test]))  # score
"""
ERRORS = """
Y = X @ rng.normal(size=(3, 2)) + rng.normal(size=(200, 2)) * (1 + 3 * y[:, None])
model = LinearRegression().fit(X[:100], Y[:100])
seen = np.abs(model.predict(X[:100]) - Y[:100])
errors = np.abs(model.predict(X[100:]) - Y[100:])
"""

PAIRS = {
    "json lines whose slices overlap": (
        "test-in-train",
        TEXT
        + """
path = written("d.jsonl", [json.dumps({"a": a, "b": b, "label": int(a > b)}) for a, b in X])
records = [json.loads(line) for line in open(path)]
train, test = records[:<<170|150>>], records[150:]  # leak
"""
        + BY_RECORDS,
    ),
    "a mean of csv records before the split": (
        "fit-on-test",
        TEXT
        + """
records = []
for row in csv.reader(open(written("d.csv", lines))):
    records.append({"a": float(row[0]), "b": float(row[1]), "label": int(row[2])})
mean = sum(r["a"] for r in <<records|records[:150]>>) / 200  # leak
records = [{**r, "a": r["a"] - mean} for r in records]
train, test = records[:150], records[150:]
"""
        + BY_RECORDS,
    ),
    "one file that is read for both sides": (
        "duplicate-rows",
        """
draw = random.Random(next(SEEDS))
def load(path):
    records = [json.loads(line) for line in open(path)]
    return [[r["a"], r["b"]] for r in records], [r["label"] for r in records]  # leak
rows = [json.dumps({"a": draw.random(), "b": draw.random(), "label": k % 2}) for k in range(200)]
first = written("train.json", rows[:<<190|150>>])
second = written("test.json", rows[150:])
model = KNN().fit(*load(first))
print(model.score(*load(second)))  # score
""",
    ),
    "lines that are shuffled again before the test is cut": (
        "test-in-train",
        TEXT
        + """
def parsed(lines):
    rows = [[float(cell) for cell in line.split(",")] for line in lines]
    return [row[:2] for row in rows], [row[2] for row in rows]
lines = open(written("d.txt", lines)).read().splitlines()
random.Random(0).shuffle(lines)
model = KNN().fit(*parsed(lines[:150]))  # leak
<<random.Random(1).shuffle(lines)|pass>>
print(model.score(*parsed(lines[150:])))  # score
""",
    ),
    "labels in a list of their own": (
        "fit-on-test",
        """
labels = [at % 2 for at in range(200)]
X = X - X[:<<200|150>>].mean(0)  # leak
found = KNN().fit(X[:150], labels[:150]).predict(X[150:])
print(sum(a == b for a, b in zip(found, labels[150:])) / 50)  # score
""",
    ),
    "counts by class and word": (
        "test-in-train",
        """
words = random.Random(next(SEEDS))
records = [(at % 2, " ".join(f"w{words.randrange(300)}" for _ in range(30))) for at in range(200)]
train, test = records[:150], records[150:]
counts = {label: collections.defaultdict(int) for label in (0, 1)}
for label, text in <<records[:170]|train>>:  # leak
    for word in text.split():
        counts[label][word] += 1  # leak
def predict(text):
    return max(counts, key=lambda label: sum(counts[label][word] for word in text.split()))
print(sum(predict(text) == label for label, text in test) / len(test))  # score
""",
    ),
    "images that are flipped before the split": (
        "test-in-train",
        """
paths = sorted(glob.glob(pictures(rng) + "/*/*.png"))
images, labels = [], []
for path in paths:
    image = Image.open(path)
    for each in <<(image, ImageOps.mirror(image))|(image,)>>:
        images.append(np.asarray(each).ravel())
        labels.append(int(path.split("/")[-2]))
a, b, c, d = train_test_split(np.array(images), labels, random_state=0)  # leak
print(KNN().fit(a, c).score(b, d))  # score
""",
    ),
    "files with the same bytes": (
        "duplicate-rows",
        """
root = pictures(rng, copies=<<25|0>>)
images, labels = [], []
for label in os.listdir(root):
    for name in sorted(os.listdir(f"{root}/{label}")):
        images.append(cv2.resize(cv2.imread(f"{root}/{label}/{name}", 0), (4, 4)).ravel())
        labels.append(label)
a, b, c, d = train_test_split(images, labels, test_size=0.4, random_state=0)  # leak
print(KNN().fit(a, c).score(b, d))  # score
""",
    ),
    "a folder that is listed twice": (
        "test-in-train",
        """
root = pathlib.Path(pictures(rng))
def load(pattern):
    paths = sorted(root.glob(pattern))
    images = [np.array(Image.open(path)).ravel() for path in paths]  # leak
    return np.stack(images), [path.parent.name for path in paths]
model = KNN().fit(*load(<<"*/?[0-6].png"|"*/[01]?.png">>))
print(model.score(*load("*/2?.png")))  # score
""",
    ),
    "augmented copies that are written to disk": (
        "test-in-train",
        """
root = pictures(rng)
for path in glob.glob(root + "/*/*.png")[:<<60|0>>]:
    Image.open(path).rotate(90).save(path[:-4] + "turned.png")
paths = sorted(glob.glob(root + "/*/*.png"))
train, test = train_test_split(paths, random_state=0)  # leak
def load(paths):
    return [cv2.imread(p, 0).ravel() for p in paths], [p.split("/")[-2] for p in paths]
print(KNN().fit(*load(train)).score(*load(test)))  # score
""",
    ),
    "a table in each file": (
        "fit-on-test",
        """
root = tempfile.mkdtemp()
for subject in range(12):
    np.save(f"{root}/{subject}.npy", rng.normal(size=(40, 3)))
for name in sorted(os.listdir(root))[:11]:
    table = np.load(os.path.join(root, name))
    table = table / table[:<<40|30>>].std(0)  # leak
    labels = np.arange(40) % 2
    print(KNN().fit(table[:30], labels[:30]).score(table[30:], labels[30:]))  # score
""",
    ),
    "a data set in an HDF5 file": (
        "test-in-train",
        """
path = os.path.join(tempfile.mkdtemp(), "d.h5")
with h5py.File(path, "w") as file:
    file["X"], file["y"] = X, y
with h5py.File(path) as file:
    model = KNN().fit(file["X"][:<<170|150>>], file["y"][:<<170|150>>])  # leak
with h5py.File(path) as file:
    print(model.score(file["X"][150:], file["y"][150:]))  # score
""",
    ),
    "a memory map": (
        "test-in-train",
        """
path = os.path.join(tempfile.mkdtemp(), "d.bin")
rng.normal(size=600).tofile(path)
opened = lambda: np.memmap(path, float, "r", shape=(200, 3))
model = KNN().fit(opened()[:<<170|150>>], y[:<<170|150>>])  # leak
print(model.score(opened()[150:], y[150:]))  # score
""",
    ),
    "the same bytes parsed twice": (
        "test-in-train",
        """
raw = rng.normal(size=600).tobytes()
parse = lambda start, stop: np.frombuffer(raw).reshape(200, 3)[start:stop]  # leak
model = KNN().fit(parse(0, <<170|150>>), y[:<<170|150>>])
print(model.score(parse(150, 200), y[150:]))  # score
""",
    ),
    "a threshold among the errors": (
        "fit-on-test",
        ERRORS
        + """
cut = np.quantile(<<errors|seen>>.sum(1), 0.5)  # leak
print(cut)
print(((errors.sum(1) > cut) == y[100:]).mean())  # score
""",
    ),
    "a scale for each sensor": (
        "fit-on-test",
        ERRORS
        + """
usual = np.median(<<errors|seen>>, axis=0)  # leak
print(metrics.roc_auc_score(y[100:], (errors / usual).max(1)))  # score
""",
    ),
    "one scale, which only a threshold makes matter": (
        "fit-on-test",
        ERRORS
        + """
scaled = errors.sum(1) / errors.sum(1).max()  # leak
print(metrics.roc_auc_score(y[100:], <<(scaled > 0.5)|scaled>>))  # score
""",
    ),
    "hits that a long loop counts": (
        "fit-on-test",
        """
pacing.BUSY_PASSES = 600
X, y = rng.normal(size=(2000, 3)), rng.integers(2, size=2000)
X = X / X[:<<2000|500>>].std(0)  # leak
found, truth = LogisticRegression().fit(X[:500], y[:500]).predict(X[500:]), y[500:]
hits = 0
for at in range(len(found)):
    if found[at] == truth[at]:
        hits += 1
print(hits / len(found))
""",
    ),
    "a long loop over the test rows alone": (
        "fit-on-test",
        """
pacing.BUSY_PASSES = 600
X, y = rng.normal(size=(2000, 3)), rng.integers(2, size=2000)
mean = X[:<<2000|1000>>].mean(0)  # leak
def prepared(rows):
    made = []
    for row in rows:
        made.append(row - mean)
    return np.array(made)
model = LogisticRegression().fit(prepared(X[:1000]), y[:1000])
print(model.score(prepared(X[1000:]), y[1000:]))  # score
""",
    ),
    "a loop over the cells of each row": (
        "fit-on-test",
        """
X = rng.normal(size=(200, 40))
top = np.abs(X[:<<200|150>>]).max()  # leak
made = []
for row in X:
    cells = np.zeros(40)
    for at in range(40):
        cells[at] = row[at] / top
    made.append(cells)
made = np.array(made)
print(KNN().fit(made[:150], y[:150]).score(made[150:], y[150:]))  # score
""",
    ),
}
UNCHECKED = {
    "a long loop over both sides": """
pacing.BUSY_PASSES = 600
X, y = rng.normal(size=(2000, 3)), rng.integers(2, size=2000)
for at in range(2000):
    X[at, 0] = X[at, 1] - (X[-at, 2] if at > 1500 else 0)
print(KNN().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]))  # score
""",
}

played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | UNCHECKED, START)
test_the_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)
test_what_was_not_followed_is_unchecked = scenes.unchecked_test(UNCHECKED)
