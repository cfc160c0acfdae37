"""Labels that reach the features through a lookup or a branch, and honest uses of those."""

import pytest

from tests.trace import scenes

OPENING = """
import collections
import numpy as np, pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupShuffleSplit, cross_val_score
N, SEEDS = 240, iter(range(1000))

def table(seed):
    rng = np.random.default_rng(seed)
    uid, y, at = rng.integers(N // 2, size=N), rng.integers(2, size=N), np.arange(N)
    columns = dict(uid=uid, user=[f"u{each}" for each in uid], cat=uid % 7, py=uid % 2)
    columns |= dict(age=uid % 50 + 0.5, y=y, name=np.where(y, "ill", "well"))
    columns |= dict(day=at // 6, shop=at % 6, a=rng.normal(size=N), b=rng.normal(size=N))
    pd.DataFrame(columns).to_csv(f"{seed}.csv", index=False)
"""
START = """
table(seed := next(SEEDS))
df = pd.read_csv(f"{seed}.csv")
"""
SCORE = """
X, y = df[["b", "f"]].astype(float).fillna(0).to_numpy(), df.y.to_numpy()
print(LogisticRegression().fit(X[:180], y[:180]).score(X[180:], y[180:]))  # score
"""
FEATURES = {
    "a set of the positive users": """
bad = set(s[s.y == 1].user)  # leak
df["f"] = df.user.isin(bad)
""",
    "their distinct values": """
bad = s.loc[s.y == 1, "user"].unique()  # leak
df["f"] = df.user.isin(bad)
""",
    "their distinct values, in numpy": """
u = s.uid.to_numpy(); t = s.y.to_numpy()
df["f"] = np.isin(df.uid.to_numpy(), np.unique(u[t == 1]))  # leak
""",
    "a test in a function": """
bad = set(s[s.y == 1].user)  # leak
df["f"] = df.user.apply(lambda u: u in bad)
""",
    "a test in a comprehension": """
bad = set(s[s.y == 1].user)  # leak
df["f"] = [u in bad for u in df.user]
""",
    "a list of the positive users": """
bad = list(s[s.y == 1].user)  # leak
df["f"] = [int(u in bad) for u in df.user]
""",
    "a set comprehension": """
bad = {u for u, t in zip(s.user, s.y) if t}  # leak
df["f"] = [u in bad for u in df.user]
""",
    "a flag that is joined on": """
bad = s[s.y == 1][["user"]].drop_duplicates().assign(f=1)  # leak
df = df.merge(bad, on="user", how="left")
""",
    "the indicator of a join": """
bad = s[s.y == 1][["user"]].drop_duplicates()  # leak
df["f"] = df.merge(bad, on="user", how="left", indicator=True)["_merge"] == "both"
""",
    "a dict of two columns": """
d = dict(zip(s.user, s.y))  # leak
df["f"] = df.user.map(d)
""",
    "a column as a dict": """
d = s.set_index("user")["y"].to_dict()  # leak
df["f"] = df.user.map(d)
""",
    "a join of the table with itself": """
d = s.drop_duplicates("user", keep="last")[["user", "y"]].rename(columns={"y": "f"})
df = df.merge(d, on="user", how="left")  # leak
""",
    "a dict comprehension": """
d = {u: t for u, t in zip(s.user, s.y)}  # leak
df["f"] = [d.get(u, 0.5) for u in df.user]
""",
    "a dict that a loop fills": """
d = {}
for r in s.itertuples():
    d[r.user] = r.y  # leak
df["f"] = df.user.map(d)
""",
    "the largest label of each user": """
d = {}
for u, t in zip(s.user, s.y):
    d[u] = max(d.get(u, 0), t)  # leak
df["f"] = df.user.map(d)
""",
    "a count of the positive rows": """
d = collections.defaultdict(int)
for u, t in zip(s.user, s.y):
    if t == 1:
        d[u] += 1  # leak
df["f"] = [d[u] for u in df.user]
""",
    "a sum of the labels of each user": """
d = {}
for u, t in zip(s.user, s.y):
    d[u] = d.get(u, 0) + t  # leak
df["f"] = df.user.map(d)
""",
    "an array with a place for each user": """
d = np.zeros(N)
d[s.uid.to_numpy()] = s.y.to_numpy()
df["f"] = d[df.uid.to_numpy()]  # leak
""",
    "an array of flags": """
d = np.zeros(N)
d[s.uid[s.y == 1].to_numpy()] = 1  # leak
df["f"] = d[df.uid.to_numpy()]
""",
    "codes in the order of the mean label": """
order = s.groupby("user").y.mean().sort_values().index  # leak
df["f"] = df.user.map({k: i for i, k in enumerate(order)})
""",
    "a set of the users that a query gives": """
bad = set(s.query("y == 1").user)  # leak
df["f"] = df.user.isin(bad)
""",
    "a set that a loop fills": """
bad = set()
for r in s.to_dict("records"):
    if r["y"]:
        bad.add(r["user"])  # leak
df["f"] = [1.0 if u in bad else 0.0 for u in df.user]
""",
    "a dict of the first label of each user": """
d = s.drop_duplicates("user").set_index("user").y.to_dict()  # leak
df["f"] = df.user.map(d)
""",
    "such codes, counted by a range": """
order = s.groupby("user").y.mean().sort_values().index  # leak
df["f"] = df.user.map(dict(zip(order, range(len(order)))))
""",
    "the codes of ordered categories": """
order = s.groupby("cat").y.mean().sort_values().index  # leak
df["f"] = pd.Categorical(df["cat"], categories=order).codes
""",
    "a place in the ordered list": """
order = list(s.groupby("cat").y.mean().sort_values().index)  # leak
df["f"] = df["cat"].apply(lambda c: order.index(c))
""",
    "a series of places": """
order = s.groupby("cat").y.mean().sort_values()  # leak
df["f"] = df["cat"].map(pd.Series(range(len(order)), index=order.index))
""",
    "the words of the positive rows": """
pos = set(w for t in s[s.y == 1].user for w in t.split())  # leak
df["f"] = [sum(w in pos for w in t.split()) for t in df.user]
""",
    "a counter of those words": """
pos = collections.Counter()
for t, k in zip(s.user, s.y):
    if k == 1:
        pos.update(t.split())  # leak
df["f"] = [sum(pos[w] for w in t.split()) for t in df.user]
""",
    "counts by word and label": """
pos = {}
for t, k in zip(s.user, s.y):
    for w in t.split():
        pos[(w, k)] = pos.get((w, k), 0) + 1  # leak
df["f"] = [sum(pos.get((w, 1), 0) for w in t.split()) for t in df.user]
""",
    "a difference of sets": """
bad = set(s[s.y == 1].user) - set(s[s.y == 0].user)  # leak
df["f"] = df.user.isin(bad)
""",
    "a sorted set": """
bad = sorted(set(s[s.y == 1].user))  # leak
df["f"] = df.user.isin(bad)
""",
    "a list of distinct values": """
bad = s[s.y == 1].user.unique().tolist()  # leak
df["f"] = df.user.isin(bad)
""",
    "the list of the labels of each user": """
by = collections.defaultdict(list)
for u, t in zip(s.user, s.y):
    by[u].append(t)  # leak
df["f"] = [np.mean(by[u]) if u in by else .5 for u in df.user]
""",
    "a filter in polars": """
import polars as pl
p = pl.DataFrame({"u": s.uid.to_numpy(), "y": s.y.to_numpy()})
bad = set(p.filter(pl.col("y") == 1)["u"].to_list())  # leak
df["f"] = df.uid.isin(bad)
""",
    "distinct values in PyTorch": """
import torch
u, t = torch.tensor(s.uid.to_numpy()), torch.tensor(s.y.to_numpy())
df["f"] = torch.isin(torch.tensor(df.uid.to_numpy()), u[t == 1].unique()).numpy()  # leak
""",
}
PAIRS = {
    name: ("fit-on-test", f"s = <<df|df.iloc[:180]>>{source}{SCORE}")
    for name, source in FEATURES.items()
}
STEERED = {
    "a conditional expression": """
df["f"] = [a + 1 if t == 1 else a for a, t in zip(df.a, <<df.y|df.shop>>)]  # leak
""",
    "a function of each row": """
def filled(row):
    if row[<<"y"|"shop">>] == 1:
        return row.a + 1
    return row.a
df["f"] = df.apply(filled, axis=1)  # leak
""",
    "the two arms of a loop": """
f = []
for row in df.itertuples():
    if row.<<y|shop>> == 1:
        f.append(np.abs(row.a))
    else:
        f.append(row.a)
df["f"] = f  # leak
""",
    "a sum that takes in its own row": """
df["f"] = df.groupby("shop").y.cumsum()<<| - df.y>>  # leak
""",
}
PAIRS |= {name: ("label-in-features", source + SCORE) for name, source in STEERED.items()}
PAIRS["the label of the next row"] = "fit-on-test", f"df['f'] = df.y.shift(<<-1|1>>)  # leak{SCORE}"
HONEST = {
    "rows that their label keeps": """
X, y = [], []
for row in df.itertuples():
    if row.b <<!= 9|== row.b>>:
        a = row.a * 2
        X.append([a, row.age])
        y.append(row.b)
model = Ridge()
""",
    "rows whose label is coded in two arms": """
X, y = [], []
for row in df.itertuples():
    if row.<<y == 1|name == "ill">>:
        X.append(row.a)
        y.append(1)
    else:
        X.append(row.a)
        y.append(0)
model, X = LogisticRegression(), np.array(X)[:, None]
""",
    "earlier labels in a table with the newest rows first": """
df["f"] = df.b.shift(-<<1|2>>).fillna(0)
train, test = df[60:], df[:60]
print(Ridge().fit(train[["a", "f"]], train.b).score(test[["a", "f"]], test.b))
""",
    "a target that is the next row": """
df["t"] = df.b.shift(-<<1|2>>).fillna(0)
model, X, y = Ridge(), df[["a", "b"]], df.t
""",
    "the list of earlier labels of each shop": """
by, f = collections.defaultdict(list), []
for u, t in zip(df.shop, df.b):
    f.append(<<np.mean(by[u])|by[u][-1]>> if by[u] else 0.0)
    by[u].append(t)
df["f"] = f
model, X, y = Ridge(), df[["a", "f"]], df.b
""",
    "labels that are looked up by their names": """
d = dict(zip(df.name, df.y))
model, X, y = LogisticRegression(), df[["a","b"]], <<df.name.map(d)|[d[n] for n in df.name]>>
""",
    "labels that are looked up by their codes": """
df["k"] = df.name.factorize()[0]
d = <<dict(zip(df.name, df.k))|dict(df[["name","k"]].drop_duplicates().values)>>
model, X, y = LogisticRegression(), df[["a","b"]], df.name.map(d)
""",
    "labels coded in the order of their counts": """
counts = df.<<groupby("name").size().sort_values()|name.value_counts()>>
d = {k: i for i, k in enumerate(counts.index)}
model, X, y = LogisticRegression(), df[["a","b"]], df.name.map(d)
""",
    "a feature coded in the order of another": """
d = {k: i for i, k in enumerate(df.groupby("cat").<<size()|a.mean()>>.sort_values().index)}
df["f"] = df.cat.map(d)
model, X, y = LogisticRegression(), df[["a","f"]], df.y
""",
    "label and feature both looked up": """
l = dict(zip(df.user, df.y)); g = dict(zip(df.user, df.age))
df["t"] = <<df.user.map(l)|[l[u] for u in df.user]>>
df["g"] = <<df.user.map(g)|[g[u] for u in df.user]>>
model, X, y = LogisticRegression(), df[["a","g"]], df.t
""",
    "a split by user, stratified by hand": """
pos = <<sorted(set(df[df.py == 1].user))|df[df.py == 1].user.unique()>>
neg = df[df.py == 0].user.unique()
held = set(pos[:12]) | set(neg[:12])
m = df.user.isin(held)
print(LogisticRegression().fit(df[~m][["a","b"]], df[~m].py).score(df[m][["a","b"]], df[m].py))
""",
    "a split by a column of flags": """
pos = df[df.py == 1].user.unique()
df["side"] = <<df.user.isin(pos)|df.user.apply(lambda u: u in pos)>>
p, n = df[df.side], df[~df.side]
tr, te = pd.concat([p[:80], n[:80]]), pd.concat([p[80:], n[80:]])
print(LogisticRegression().fit(tr[["a","b"]], tr.py).score(te[["a","b"]], te.py))
""",
    "a label that is made of such a set": """
bad = set(df[df.y == 1].user)
t = <<df.user.isin(bad)|[u in bad for u in df.user]>>
model, X, y = LogisticRegression(), df[["a","b"]], t
""",
    "a label that is corrected by it": """
bad = set(df[df.y == 1].user)
<<df.loc[df.user.isin(bad), "y"] = 1|df["y"] = df.y * df.user.isin(bad)>>
model, X, y = LogisticRegression(), df[["a","b"]], df.y
""",
    "a vocabulary after a filter on the label": """
df = df[df.b < 1.5]
cats = <<set(df.cat)|df[:120].cat.unique()>>
df = df.assign(f=df.cat.isin(cats))
print(cross_val_score(Ridge(), df[["a","f"]], df.b).mean())
""",
    "earlier labels, by a join": """
prev = df[["day","shop","b"]].rename(columns={"b":"lag"}); prev["day"] = prev.day <<+ 1|+ 7>>
df = df.merge(prev, on=["day","shop"], how="left").fillna(0)
model, X, y = Ridge(), df[["a","lag"]], df.b
""",
    "earlier labels, by a dict": """
df["t"] = <<df.day * 6 + df.shop|np.arange(240)>>
d = dict(zip(df.t, df.b))
df["lag"] = (df.t - 1).map(d).fillna(0)
model, X, y = Ridge(), df[["a","lag"]], df.b
""",
    "the last label of each shop so far": """
last, f = {}, []
for u, t in zip(df.shop, df.b):
    f.append(last.get(u, 0.0))
    last[u] = <<t|0.5 * last.get(u, 0) + t>>
df["f"] = f
model, X, y = Ridge(), df[["a","f"]], df.b
""",
    "the positive users so far": """
bad, f = set(), []
for u, t in zip(df.user, df.y):
    f.append(u in bad)
    if t<< == 1|>>:
        bad.add(u)
df["f"] = f
model, X, y = LogisticRegression(), df[["a","f"]], df.y
""",
    "a moving average of earlier rows": """
s, f = 0.0, []
for v in <<df.a|df.b>>:
    f.append(s)
    s = 0.9 * s + 0.1 * v
df["f"] = f
model, X, y = Ridge(), df[["a","f"]], df.b
""",
    "a table of users that is joined back": """
u = df[["user","age","py"]].drop_duplicates("user")
d = df[["user","a"]].merge(u, on="user", how=<<"left"|"inner">>)
tr, te = next(GroupShuffleSplit(random_state=0).split(d, groups=d.user))
tr, te = d.iloc[tr], d.iloc[te]
print(LogisticRegression().fit(tr[["a","age"]], tr.py).score(te[["a","age"]], te.py))
""",
    "a vocabulary of the records that were kept": """
rows = df.to_dict("records"); seen, keep = <<set()|{}>>, []
for r in rows:
    if r["py"] < 2 and r["b"] < 1.5:
        <<seen.add(r["cat"])|seen[r["cat"]] = 1>>
        keep.append(r)
model, X, y = Ridge(), [[r["a"], r["cat"] in seen] for r in keep], [r["b"] for r in keep]
""",
    "a split at a quantile": """
ts = sorted(<<df.a.tolist()|list(df.a)>>); at = ts[180]
tr, te = df[df.a < at], df[df.a >= at]
print(Ridge().fit(tr[["a","uid"]], tr.b).score(te[["a","uid"]], te.b))
""",
    "a set that a feature picks": """
old = set(df[df.age > 30].user)
df["f"] = <<df.user.isin(old)|[u in old for u in df.user]>>
model, X, y = LogisticRegression(), df[["a","f"]], df.y
""",
}
FIT = """
X, y = np.asarray(X, float), np.asarray(y)
print(model.fit(X[:180], y[:180]).score(X[180:], y[180:]))
"""
# Here `<<one|other>>` marks two ways to write the same honest thing.
BOTH_WAYS = scenes.pairs(
    {name: (None, each if "print" in each else each + FIT) for name, each in HONEST.items()}
)

played = scenes.fixture(OPENING, scenes.pairs(PAIRS) | BOTH_WAYS, START)
test_the_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)


@pytest.mark.parametrize("name", BOTH_WAYS)
def test_honest_lookups_are_clean(played, name):
    played[name].assert_honest()
