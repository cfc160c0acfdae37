"""The rows that come out of SQL are checked against an id that is planted in the data."""

import json
import random

import pytest

from tests.trace import harness

SETUP = """
import json, sqlite3
import duckdb, numpy as np, pandas as pd, polars as pl
from caulk.flow import containers, table
from caulk.lineage.sites import SITES

n = 60
rng = np.random.default_rng(0)
df = pd.DataFrame({"id": np.arange(n), "v": rng.normal(size=n), "g": rng.integers(0, 5, n)})
df["s"] = [f"w{each}" for each in rng.integers(0, 9, n)]
df.loc[[3, 7], "v"] = np.nan
start = table.lookup(df).rows.first
mixed = df.sample(frac=1, random_state=0)
groups = pd.DataFrame({"g": [0, 1, 2, 3], "w": [5.0, 6.0, 7.0, 8.0]})
outcome = {}

def opened(engine):
    if engine == "sqlite":
        con = sqlite3.connect(":memory:")
        mixed.to_sql("t", con, index=False)
        groups.to_sql("u", con, index=False)
    else:
        con = duckdb.connect()
        con.execute("create table t as select * from mixed; create table u as from groups")
    return con

def check(engine, statements):
    con = opened(engine)
    *writes, query = statements
    for each in writes:
        con.execute(each)
    frame = pd.read_sql(query, con) if engine == "sqlite" else con.sql(query).df()
    rows = con.execute(query).fetchall()
    found = []
    for value, planted in ((frame, frame["id"].tolist()), (rows, [row[0] for row in rows])):
        lineage = containers.gather(value, table.lookup(value), SITES[0])
        doubts = [each.what for each in lineage.learned if each.kind == "unknown"]
        found.append([doubts or (lineage.rows.ids - start).tolist(), planted])
    outcome[engine + ": " + "; ".join(statements)] = found
"""

BOTH = """
select * from t
select id, v from t where v > 0 order by v desc limit 9 offset 2
select id, g from t order by g
select t.id, w from u join t using (g)
select id, w from t natural join u order by 2, 1
select id, w from t left join u on t.g = u.g where w is null
select id, m from t, (select g k, avg(v) m from t group by 1) where g = k
select distinct id, s from (select * from t union all select * from t where g = 1)
select * from t where g = 1 union select * from t where v > 0 order by v, id limit 12
select * from t except select * from t where g = 2
select * from t intersect select * from t where g = 2
select id from t where id in (select id + 1 from t where g = 0)
select id from t a where not exists (select 1 from t b where b.id = a.id + 1 and b.g = a.g)
select id, (select avg(v) from t b where b.g = a.g) from t a
select a.id, sum(b.w) from t a join u b on b.g % 2 = a.g % 2 group by a.id
select id, v * 2 as d from t where d > 0
with a(id, k) as (select id, g from t), b as (select * from a where k < 3) select * from b
select * from t order by random() limit 20
select * from t where random() > 0.5
select id from (select *, row_number() over (order by z) r from (select *, random() z from t)) where r < 30
select id, lag(v) over w, avg(v) over w from t window w as (partition by g order by id)
select id from t where rowid % 2 = 0
create table a as select * from t order by random() limit 40; select * from t except select * from a
create view a as select * from t where g > 1; select id from a where v < 1
delete from t where g = 1; insert into t select * from t where 0; select * from t
update t set v = 0 where g = 1; delete from t where id < 9; select * from t order by s, id
alter table t add column z float; alter table t rename to a; select * from a
create table a (id integer primary key, v float); insert into a select id, v from t where g = 1;\
 insert into a select id, v from t where g = 0; select * from a
""".strip().splitlines()

DUCKDB = """
from mixed
select * exclude (v) replace (g + 1 as g) from mixed where s like 'w1%' or g = 2
select * from t using sample 20 rows
select * from t qualify row_number() over (partition by g order by id) <= 3
select distinct on (g) * from t order by g, id
select * from t anti join u using (g)
select t.id, u.w from t asof join u on t.g >= u.g
select * from t where g = 1 union all by name select s, g, v, id from t where g = 3
copy (select * from t order by v, id) to 'a.parquet'; select * from read_parquet('a.parquet')
copy t to 'a.csv' (header); select * from 'a.csv' where g <> 2
copy t to 'b.csv'; create table a as from t limit 0; copy a from 'b.csv'; from a where g = 0
""".strip().splitlines()


def generated(rng, depth):
    """A query for `id`, `v` and `g`."""
    if not depth:
        return "select id, v, g from t"
    inner, k = generated(rng, depth - 1), rng.randrange(2, 5)
    return rng.choice(
        [
            f"select * from ({inner}) where id % {k} <> 0",
            f"select * from ({inner}) order by g desc, id limit {15 * k} offset {k}",
            f"select id, v - avg(v) over (partition by g) as v, g from ({inner})",
            f"select a.id, a.v * u.w as v, u.g from u join ({inner}) a on a.g = u.g",
            f"with c{depth} as ({inner}) select * from c{depth} where g < {k}"
            f" union all select * from c{depth} where g >= {k}",
            f"with c{depth} as ({inner}) select id, m as v, g from c{depth}"
            f" left join (select g, max(v) m from c{depth} group by g) using (g)",
            f"select distinct id, v, g from ({inner})",
        ]
    )


GENERATED = [generated(random.Random(seed), 3) for seed in range(20)]
CASES = [(engine, each) for engine in ("sqlite", "duckdb") for each in BOTH + GENERATED]
CASES += [("duckdb", each) for each in DUCKDB]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    checks = "\n".join(f"check({engine!r}, {each.split('; ')!r})" for engine, each in CASES)
    run = harness.trace(tmp_path_factory.mktemp("sql"), SETUP, checks, "print(json.dumps(outcome))")
    run.assert_no_fault()
    return json.loads(run.stdout)


@pytest.mark.parametrize(("engine", "statements"), CASES)
def test_the_traced_ids_are_the_planted_ones(outcome, engine, statements):
    for traced, planted in outcome[f"{engine}: {statements}"]:
        assert traced == planted
