"""Each way of moving rows is checked against an id that is planted in the data."""

import json

import pytest

from tests.trace import harness

SETUP = """
import copy, itertools, json, pickle, random
import numpy as np, pandas as pd, scipy.sparse as sp, torch
from sklearn.model_selection import train_test_split
from sklearn.utils import resample, shuffle
from caulk.flow import containers, table
from caulk.lineage.sites import SITES

n = 40
rng = np.random.default_rng(0)
df = pd.DataFrame({"id": np.arange(n) * 1.0, "v": rng.normal(size=n), "g": np.arange(n) % 3})
df.loc[[3, 7], "v"] = np.nan
start = table.lookup(df).rows.first
A = df.fillna(0).to_numpy()
T = torch.tensor(A)
twice = pd.concat([df[:20].reset_index(drop=True), df[20:].reset_index(drop=True)])
order = rng.permutation(n)
wide = pd.concat([df, pd.DataFrame(np.zeros((n, 2100)))], axis=1)
lookup = pd.DataFrame({"g": [0, 1], "w": [5.0, 6.0]})
outcome = {}

def changed(value, change):
    change(value)
    return value

def check(name, value):
    lineage = containers.gather(value, table.lookup(value), SITES[0])
    if isinstance(value, pd.DataFrame):
        planted = value["id"].to_numpy()
    else:
        planted = value.toarray() if sp.issparse(value) else np.asarray(value)
        planted = planted.reshape(len(planted), -1)[:, 0]
    ids = None if lineage is None or lineage.rows is None else (lineage.rows.ids - start).tolist()
    outcome[name] = [ids, planted.tolist()]
"""

MOVES = """
A[5:30:2]
A[::-1]
A[order]
A[order.tolist()[:9]]
A[A[:, 1] > 0]
A[np.where(A[:, 2] == 1)]
A[-5:, :2]
A[..., 0]
A[:, None, 0]
A.T.T
A.T[0]
A.T[:, order].T
A.reshape(n, 3, 1)
A.reshape(-1, 1).reshape(n, 3)
A[:, 0].reshape(-1, 1)
np.flipud(A)
np.roll(A, 3, axis=0)
np.repeat(A, 2, axis=0)
np.tile(A, (2, 1))
np.delete(A, [1, 2], axis=0)
np.delete(A, 1, 1)
np.take(A, order, axis=0)
np.vstack([A[30:], A[:5]])
np.concatenate((A[30:], A[:5]))
np.append(A[30:], A[:5], axis=0)
np.r_[A[30:], A[:5]]
np.c_[A[order], np.ones(n)]
np.hstack([A[order], A[order]])
np.column_stack([A[order, 0], np.ones(n)])
np.stack([A[order, 0], A[order, 1]], axis=1)
np.split(A, [10, 25])[1]
np.array_split(A, 3)[2]
np.array([A[i] for i in order])
np.array([row for row in A if row[2] == 1])
np.array(sorted(A.tolist(), key=lambda row: row[1]))
np.array(A.tolist()[4:9])
np.array(random.sample(A.tolist(), 7))
np.array(changed(A.tolist(), random.shuffle))
np.array([a for a, _ in zip(A[order], range(9))])
np.array(list(A)[3:9] + list(A)[:2])
np.where(A > -9, A, 0)[order]
np.unique(A[order], axis=0)
np.append(arr=A[order], values=np.ones((n, 1)), axis=1)
np.einsum("ij,jk->ik", A[order], np.eye(3))
np.tensordot(A[order], np.eye(3), 1)
np.outer(A[order, 0], [1, 2])
np.maximum.reduce(A[order][:, :1], axis=1)
list(itertools.chain(A[30:], A[:5]))
list(itertools.chain.from_iterable([A[30:].tolist(), A[:5]]))
sum([A[30:, 0].tolist(), A[:5, 0].tolist()], [])
np.take_along_axis(A, order[:, None], 0)
rng.permuted(A[:, 0])
rng.permutation(A)
changed(A.copy(), rng.shuffle)
changed(A.copy(), np.random.shuffle)
copy.deepcopy(A[order])
pickle.loads(pickle.dumps(A[order]))
shuffle(A)
shuffle(df, A, random_state=0)[0]
resample(A, n_samples=60, random_state=0)
train_test_split(A, df, random_state=0)[3]
train_test_split(A.tolist(), random_state=0)[1]
sp.csr_matrix(A)[order]
sp.vstack([sp.csr_matrix(A)[30:], sp.csr_matrix(A)[:4]])
sp.hstack([sp.csr_matrix(A[order]), sp.csr_matrix(A[order])])
df[df.v > 0]
df[5:9]
df.iloc[order]
df.iloc[::-3, :2]
df.loc[order[:8]]
df.loc[4:9, ["id"]]
df.loc[df.g == 1, "id"]
df.loc[lambda d: d.g == 1]
df.id[order]
df.query("g > 0")
df.dropna()
df.dropna(ignore_index=True)
df.drop(index=[1, 2])
df.drop(df.sample(9).index)
df.drop_duplicates("g")
df.sort_values("v")
df.sort_values("v", ignore_index=True)
df.sample(frac=1).reset_index(drop=True)[:9]
df.sample(60, replace=True)
df.head(4)
df.tail(4)
df.nlargest(5, "v")
df.reindex(order)
df.set_index("v").sort_index()
df.set_index(["g", "v"]).loc[1]
df.groupby("g").head(2)
df.groupby("g").sample(2)
df.groupby("g").get_group(1)
df.groupby("g")[["id", "v"]].apply(lambda d: d[1:3])
pd.concat([part for _, part in df.groupby("g")])
pd.concat([df[30:], df[:5]], ignore_index=True)
pd.concat([df.id[order], df.v], axis=1)
df.merge(lookup, on="g")
df.merge(lookup, how="left")
lookup.merge(df, on="g")
pd.merge(df[::-1], lookup, left_on="g", right_on="g", how="outer")
df.join(lookup.set_index("g"), on="g", how="inner")
pd.get_dummies(df.iloc[order], columns=["g"])
df.iloc[order].assign(z=1).astype(float).values
df.id[::-1] + 0 * df.g
pd.DataFrame([row for _, row in df[::-4].iterrows()])
changed(df.copy(), lambda d: d.dropna(inplace=True))
changed(df.copy(), lambda d: d.sort_values("v", inplace=True, ignore_index=True))
changed(twice.copy(), lambda d: d.dropna(inplace=True))
pd.DataFrame(df.iloc[order].to_dict())
pd.DataFrame(df.iloc[order].to_dict("list"))
pd.DataFrame(df.iloc[order].to_dict("series"))
pd.DataFrame(df.iloc[order].to_dict("records"))
pd.DataFrame.from_dict(df.iloc[order].to_dict("index"), orient="index")
df.iloc[order].to_dict("list")["id"]
df.iloc[order].to_dict("split")["data"]
pd.Series(df.id[order].to_dict())
pd.Series(df.id, index=order)
pd.DataFrame({"id": df.id}, index=order)
pd.DataFrame({"id": df.id[order], "v": df.v})
df.id[::-1].add(0 * df.g)
df.id[:9].combine_first(df.id[5:])
df.reindex(index=order, columns=["id", "v"])
df.sample(None, 1)
df.iloc[order].get(["id", "v"])
df.groupby("g").nth(1)
pd.concat([d for _, d in df.groupby(pd.Categorical(df.g, [5, 2, 0, 1]), observed=False)])
wide.sample(frac=1)
wide.sort_values("v", ignore_index=True)
twice.sample(frac=0.5)
twice.sort_values("v")
twice.loc[[2, 4]]
twice[twice.g == 1]
T[torch.randperm(n)]
T[T[:, 2] == 1].float()
torch.cat([T[30:], T[:5]])
torch.stack([T[i] for i in order])
T.flip(0)
T.index_select(0, torch.tensor([4, 2]))
T.split(15)[1]
T.unsqueeze(1).permute(0, 2, 1).numpy()
next(iter(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(T), 9, shuffle=True)))[0]
next(iter(torch.utils.data.DataLoader(torch.utils.data.random_split(T, [30, 10])[1], 9)))
list(torch.utils.data.DataLoader(T, 9, shuffle=True, num_workers=1))[2]
""".strip().splitlines()


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    checks = "\n".join(f"check({move!r}, {move})" for move in MOVES)
    folder = tmp_path_factory.mktemp("rows")
    run = harness.trace(folder, SETUP, checks, "print(json.dumps(outcome))")
    run.assert_no_fault()
    return json.loads(run.stdout)


@pytest.mark.parametrize("move", MOVES)
def test_the_traced_ids_are_the_planted_ones(outcome, move):
    traced, planted = outcome[move]
    assert traced == planted
