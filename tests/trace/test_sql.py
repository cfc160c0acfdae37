"""Leaks that are made in SQL, or carried through it. `<<leaky|honest>>` marks the difference."""

import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.trace import harness, scenes

OPENING = """
import shutil, sqlite3, tempfile
import duckdb, numpy as np, pandas as pd, polars as pl, sqlalchemy as sa
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier as KNN
from sklearn.preprocessing import StandardScaler
rng = np.random.default_rng(0)
"""
START = """
df = pd.DataFrame({"id": np.arange(200), "a": rng.normal(size=200), "b": rng.normal(size=200)})
df["g"], df["y"] = rng.integers(0, 9, 200), rng.integers(0, 2, 200)
"""
WORDS = {
    "SQLITE": "con = sqlite3.connect(':memory:'); df.to_sql('t', con, index=False)",
    "DUCKDB": "con = duckdb.connect(); con.execute('create table t as select * from df')",
    "BY_ID": "train, test = d[d.id % 5 != 0], d[d.id % 5 == 0]\nSCORE",
    "SPLIT": "train, test = train_test_split(d, random_state=0)\nSCORE",
    "SCORE": "model = KNN().fit(train[['a', 'f']], train['y'])\n"
    "print(model.score(test[['a', 'f']], test['y']))  # score",
}
FIT, TEST, LABEL = "fit-on-test", "test-in-train", "label-in-features"

QUERIES = {
    "a window": (FIT, "select *, <<b - avg(b) over ()|b * b>> f from t"),
    "a rank": (FIT, "select *, <<rank() over (order by b)|abs(b)>> f from t"),
    "a count": (FIT, "select *, <<count(*) over (partition by g)|count(*) over ()>> f from t"),
    "a scalar subquery": (
        FIT,
        "select *, coalesce(b, (select avg(b) from t <<|where id % 5 <> 0>>)) f from t",
    ),
    "a correlated subquery": (
        FIT,
        "select *, (select avg(y) from t o where o.g = t.g <<|and o.id % 5 <> 0>>) f from t",
    ),
    "a join to groups": (
        FIT,
        "with e as (select g, avg(y) f from t <<|where id % 5 <> 0>> group by g)"
        " select * from t join e using (g)",
    ),
    "a correlated count": (
        FIT,
        "select *, (select count(*) from t o where o.g = t.g and y <<|and o.id % 5 <> 0>>) f from t",
    ),
    "a cross join": (
        FIT,
        "select t.*, b / top f from t, (select max(b) top from t <<|where id % 5 <> 0>>)",
    ),
    "a filtered window": (
        FIT,
        "select *, avg(b) <<|filter (where id % 5 <> 0)>> over (partition by g) f from t",
    ),
    "a case in an aggregate": (
        FIT,
        "select * from t join (select g, avg(<<y|case when id % 5 <> 0 then y end>>) f"
        " from t group by g) using (g)",
    ),
    "a column that is not used": (
        FIT,
        "select id, a, y, avg(b) over () <<f|z>>, b <<z|f>> from t",
    ),
    "a filter by a statistic": (
        FIT,
        "select *, <<b / (select max(b) from t)|b>> f from t where b < (select max(b) from t)",
    ),
    "one side of a union": (
        FIT,
        "select *, b f from t where id % 5 <<!=|=>> 0"
        " union all select *, b - avg(b) over () from t where id % 5 <<=|!=>> 0",
    ),
    "the label": (LABEL, "select *, case when <<y|g>> = 1 then a else b end f from t"),
    "a running mean": (
        LABEL,
        "select *, coalesce(avg(y) over (partition by g order by id"
        " <<|rows between unbounded preceding and 1 preceding>>), 0) f from t",
    ),
    "a lag": (
        LABEL,
        "select *, coalesce(<<y + |>>lag(y) over (partition by g order by id), 0) f from t",
    ),
    "earlier groups": (
        FIT,
        "with d as (select g, avg(b) m from t group by g), e as (select g,"
        " <<avg(m) over ()|coalesce(lag(m) over (order by g), 0)>> f from d)"
        " select * from t join e using (g)",
    ),
}
PAIRS = {
    f"{name} in {engine}": (rule, f"{engine.upper()}\nd = {read % query}  # leak\nBY_ID")
    for name, (rule, query) in QUERIES.items()
    for engine, read in (("sqlite", 'pd.read_sql("%s", con)'), ("duckdb", 'con.sql("%s").df()'))
}
PAIRS |= {
    "two queries that overlap": (
        TEST,
        """
        SQLITE
        train = pd.read_sql("select *, b f from t where id % 5 <> 0", con)  # leak
        test = pd.read_sql("select *, b f from t where id % <<4|5>> = 0", con)  # leak
        SCORE
        """,
    ),
    "two samples": (
        TEST,
        """
        DUCKDB
        con.execute("create table s as select * from t using sample 150 rows")  # leak
        train = con.execute("select *, b f from s").df()
        rest = "<<using sample 90 rows|where id not in (select id from s)>>"
        test = con.execute(f"select *, b f from t {rest}").df()  # leak
        SCORE
        """,
    ),
    "groups that overlap": (
        TEST,
        """
        DUCKDB
        query = "select id // 2 k, avg(a) a, avg(b) f, max(y) y from t group by k having k % {}"
        train = con.sql(query.format("5 <> 0")).df()  # leak
        test = con.sql(query.format("<<4|5>> = 0")).df()  # leak
        SCORE
        """,
    ),
    "a window over groups": (
        FIT,
        """
        DUCKDB
        d = con.sql("select id // 2 k, avg(a) a, <<avg(sum(b)) over ()|sum(b)>> f, max(y) y from t group by all").df()  # leak
        SPLIT
        """,
    ),
    "groups joined to wider groups": (
        FIT,
        """
        DUCKDB
        con.execute("create table c as select id // 2 k, min(g) g, sum(a) a, max(y) y from t group by k")
        con.execute("create table e as select <<g|id // 2 k>>, avg(b) f from t group by 1")  # leak
        d = con.sql("select * from c natural join e").df()
        SPLIT
        """,
    ),
    "rows with their details": (
        FIT,
        """
        SQLITE
        pd.DataFrame({"id": rng.integers(0, 200, 900), "c": rng.random(900)}).to_sql("o", con)
        con.execute("create view v as select *, <<avg(b) over (partition by g)|b>> r from t")  # leak
        d = pd.read_sql("select v.id, a, y, r + total(c) f from v left join o using (id) group by v.id", con)
        SPLIT
        """,
    ),
    "a second table of the same examples": (
        FIT,
        """
        SQLITE
        more = pd.DataFrame({"id": np.arange(200), "f": rng.random(200)})
        more["f"] = more.f - <<more.f.mean()|1>>  # leak
        more.to_sql("more", con, index=False)
        d = pd.read_sql("select * from more join t using (id)", con)
        SPLIT
        """,
    ),
    "an update": (
        FIT,
        """
        SQLITE
        con.execute("alter table t add column f real")
        con.execute("update t set f = b")
        con.execute("update t set f = (select avg(b) from t <<|where id % 5 <> 0>>) where b < 0")  # leak
        d = pd.read_sql("select * from t", con)
        BY_ID
        """,
    ),
    "an update from another table": (
        FIT,
        """
        DUCKDB
        con.execute("create table e as select g, avg(y) r from t <<|where id % 5 <> 0>> group by g")  # leak
        con.execute("alter table t add column f double")
        con.execute("update t set f = e.r from e where e.g = t.g")
        d = con.table("t").df()
        BY_ID
        """,
    ),
    "a script": (
        FIT,
        """
        SQLITE
        script = '''drop table if exists e; create table e (g, f);
            insert into e select g, avg(y) from t <<|where id % 5 <> 0>> group by g;
            create table d as select * from t join e using (g); create index i on d (id);'''
        con.executescript(script)  # leak
        d = pd.read_sql("select * from d", con)
        BY_ID
        """,
    ),
    "a copy of the file": (
        FIT,
        """
        path = tempfile.mkdtemp() + "/first.db"
        con = sqlite3.connect(path)
        df.assign(f=df.b - <<df.b.mean()|1>>).to_sql("t", con)  # leak
        con.close()
        shutil.copy(path, path + ".copy")
        d = pd.read_sql("select * from t", sqlite3.connect(path + ".copy"))
        SPLIT
        """,
    ),
    "a parameter": (
        FIT,
        """
        SQLITE
        cut = df.a.quantile(0.8)
        m = <<df|df[df.a < cut]>>.b.mean()  # leak
        train = pd.read_sql("select *, b - ? f from t where a < ?", con, params=(m, cut))
        test = pd.read_sql("select *, b - :m f from t where a >= :c", con, params={"m": m, "c": cut})
        SCORE
        """,
    ),
    "a statistic in the text": (
        FIT,
        """
        m, cut = df.b.mean(), df.a.quantile(0.99)  # leak
        d = duckdb.sql(f"<<select *, b - {m} f from df|select *, b - 1 f from df where a < {cut}>>").df()
        SPLIT
        """,
    ),
    "a statistic that is fetched": (
        FIT,
        """
        SQLITE
        both = "select (select avg(b) from t), avg(b) from t where id % 5 <> 0"
        everyone, some = con.execute(both).fetchone()  # leak
        d = df.assign(f=df.b - <<everyone|some>>)
        BY_ID
        """,
    ),
    **{
        f"a statistic by {use}": (
            FIT,
            f"""
            SQLITE
            rows = "t <<|where id % 5 <> 0>>"
            found = con.execute(f"select g, avg(y) from {{rows}} {group}")  # leak
            d = df.assign(f={use})
            BY_ID
            """,
        )
        for use, group in (
            ("df.g.map(dict(found.fetchall()))", "group by g"),
            ("df.g.map(dict(found))", "group by g"),
            ("df.g.map({g: m for g, m in found})", "group by g"),
            ("df.g.map({at: row[1] for at, row in enumerate(found)})", "group by g"),
            ("np.array(list(zip(*found))[1])[df.g]", "group by g"),
            ("np.array(list(zip(*found.fetchall()))[1])[df.g]", "group by g"),
            ("df.b - max(m for _, m in found)", "group by g"),
            ("df.b - next(found)[1]", ""),
            ("df.b - next(iter(found))[1]", ""),
            ("df.b - found.fetchall()[0][1]", ""),
        )
    },
    "groups that are merged in pandas": (
        FIT,
        """
        train, test = train_test_split(df.assign(g=df.id % 70), random_state=0)
        rows = <<pd.concat([train, test])|train>>
        rates = duckdb.sql("select g, avg(y) f from rows group by g").df()  # leak
        train, test = train.merge(rates), test.merge(rates)
        SCORE
        """,
    ),
    **{
        f"executemany of {rows}": (
            FIT,
            f"""
            e = df.assign(f=df.b - df.b.mean(), z=df.b).sample(frac=1, random_state=0)  # leak
            e = e[["id", "a", "y", "f", "z"]]
            con = sqlite3.connect(":memory:")
            con.execute("create table t (id integer primary key, a, y, f, z)")
            con.executemany("insert into t values (?, ?, ?, ?, ?)", {rows})
            d = pd.read_sql("select id, a, y, <<f|z>> as f from t", con)
            BY_ID
            """,
        )
        for rows in (
            "e.itertuples(index=False)",
            "e.values.tolist()",
            "(tuple(row) for row in e.values)",
            "[(int(r.id), r.a, int(r.y), r.f, r.z) for r in e.itertuples(index=False)]",
            "zip(e.id, e.a, e.y, e.f, e.z)",
        )
    },
    "inserts in a loop": (
        TEST,
        """
        con = sqlite3.connect(":memory:")
        con.execute("create table t (a, f, y)")
        d, test = train_test_split(df.assign(f=df.b), random_state=0)  # leak
        for row in <<pd.concat([d, test[:20]])|d>>[["a", "f", "y"]].values.tolist():  # leak
            con.execute("insert into t values (?, ?, ?)", row)
        train = pd.read_sql("select * from t", con)
        SCORE
        """,
    ),
    "data that the script makes up": (
        FIT,
        """
        con = sqlite3.connect(":memory:")
        con.execute("create table t (id integer primary key, a, b, y)")
        for at in range(300):
            con.execute("insert into t (a, b, y) values (?, ?, ?)", (at**0.5, at * 0.1 % 3, at % 2))
        d = pd.read_sql("select *, <<avg(b) over ()|b>> f from t", con)  # leak
        SPLIT
        """,
    ),
    "data that DuckDB makes up": (
        FIT,
        """
        con = duckdb.connect()
        con.sql("create table t as select random() a, i % 9 g, i % 2 y from range(200) r(i)")
        d = con.sql("select *, <<max(a) over (partition by g)|g>> f from t").df()  # leak
        SPLIT
        """,
    ),
    **{
        f"rows by {rows}": (
            FIT,
            f"""
            SQLITE
            con.row_factory = {factory}
            found = con.execute("select a, y, b - avg(b) over () f, b z from t")  # leak
            d = pd.DataFrame({rows}, columns=["a", "y", "<<f|z>>", "<<z|f>>"])
            SPLIT
            """,
        )
        for rows, factory in (
            ("found.fetchall()", None),
            ("found", None),
            ("list(found)", None),
            ("found.fetchmany(50) + found.fetchmany(999)", None),
            ("[(r['a'], r['y'], r['f'], r[3]) for r in found]", "sqlite3.Row"),
        )
    },
    **{
        f"DuckDB's {fetch}": (
            FIT,
            f"""
            p = pl.from_pandas(df)
            found = duckdb.{run}("select a, y, <<b - avg(b) over ()|b>> f from p")  # leak
            d = {fetch}
            SPLIT
            """,
        )
        for run, fetch in (
            ("sql", "found.pl()"),
            ("sql", "pd.DataFrame(found.fetchnumpy())"),
            ("execute", "pd.DataFrame(duckdb.fetchall(), columns=['a', 'y', 'f'])"),
            ("sql", "found.to_arrow_table().to_pandas()"),
        )
    },
    "an Arrow table": (
        FIT,
        """
        import pyarrow as pa
        arrow = pa.Table.from_pandas(df.assign(f=df.b - <<df.b.mean()|1>>))  # leak
        d = duckdb.sql("select * from arrow where g > 0").df()
        SPLIT
        """,
    ),
    "relations": (
        FIT,
        """
        rows = duckdb.from_df(df)
        rates = rows<<|.filter("id % 5 <> 0")>>.aggregate("g, avg(y) f", "g")  # leak
        joined = rows.join(rates.set_alias("r"), "g").order("a").limit(190)
        d = duckdb.sql("select * from joined").project("id, a, f, y").df()
        BY_ID
        """,
    ),
    "a registered frame": (
        FIT,
        """
        con = duckdb.connect()
        con.register("t", df.assign(f=StandardScaler().fit(<<df|df[df.id % 5 != 0]>>[["b"]]).transform(df[["b"]])))  # leak
        d = con.execute("select * from t where g <> ?", [3]).fetchdf()
        BY_ID
        """,
    ),
    "files in and out": (
        FIT,
        """
        df.to_csv("in.csv", index=False)
        duckdb.sql("copy (select *, <<avg(b) over ()|b>> f from 'in.csv' order by a) to 'out.parquet'")  # leak
        duckdb.read_parquet("out.parquet").filter("g > 0").write_csv("out.csv")
        d = pd.read_csv("out.csv")
        SPLIT
        """,
    ),
    **{
        f"SQLAlchemy on {url}": (
            FIT,
            f"""
            engine = sa.create_engine("{url}")
            df.to_sql("t", engine, if_exists="replace")
            with engine.begin() as con:
                con.execute(sa.text("drop table if exists e"))
                query = "create table e as select g, avg(y) f from t where id % 5 >= :k group by g"
                con.execute(sa.text(query), {{"k": <<0|1>>}})  # leak
            d = pd.read_sql(sa.text("select * from t join e using (g)"), engine)
            BY_ID
            """,
        )
        for url in ("sqlite://", "sqlite:///alchemy.db")
    },
    "SQLAlchemy's own statements": (
        FIT,
        """
        engine = sa.create_engine("sqlite://")
        df.to_sql("t", engine, index=False)
        t = sa.Table("t", sa.MetaData(), autoload_with=engine)
        with engine.connect() as con:
            m = con.execute(sa.select(sa.func.avg(t.c.b)).where(t.c.id % 5 >= <<0|1>>)).scalar()  # leak
            found = con.execute(sa.select(t).where(t.c.g.in_([1, 2, 3, 4, 5])))
            d = pd.DataFrame(found.fetchall(), columns=found.keys())
        d["f"] = d.b - m
        BY_ID
        """,
    ),
    "polars": (
        FIT,
        """
        engine = sa.create_engine("sqlite:///polars.db")
        pl.from_pandas(df).write_database("t", engine, if_table_exists="replace")
        with sqlite3.connect("polars.db") as con:
            d = pl.read_database("select *, <<avg(b) over ()|b>> f from t", con)  # leak
        SPLIT
        """,
    ),
    "a table that is appended to": (
        TEST,
        """
        d, test = train_test_split(df.assign(f=df.b), random_state=0)  # leak
        engine = sa.create_engine("sqlite://")
        d[:100].to_sql("t", engine)  # leak
        <<test[:20]|d[100:]>>.to_sql("t", engine, if_exists="append")  # leak
        train = pd.read_sql_table("t", engine, index_col="index")
        SCORE
        """,
    ),
    "a score that SQL computes": (
        FIT,
        """
        train, test = train_test_split(df.assign(f=df.b - <<df.b.mean()|1>>), random_state=0)  # leak
        test = test.assign(p=KNN().fit(train[["a", "f"]], train.y).predict(test[["a", "f"]]))
        print(duckdb.execute("select avg((p = y)::int) from test").fetchone()[0])  # score
        """,
    ),
}

UNCHECKED = {
    "a function of the user's": """
        SQLITE
        con.create_function("twice", 1, lambda b: 2 * b)
        d = pd.read_sql("select *, twice(b) f from t", con)
        SPLIT
        """,
    "a recursive query": """
        DUCKDB
        d = con.sql("with recursive r as (from t union from r) select *, b f from r").df()
        SPLIT
        """,
    "a join that repeats both sides": """
        DUCKDB
        d = con.sql("select t.*, o.b f from t join t o using (g)").df()
        SPLIT
        """,
    "a statistic of the rows that an inequality picks": """
        SQLITE
        d = pd.read_sql("select *, (select total(y) from t o where o.id < t.id) f from t", con)
        SPLIT
        """,
    "a write by untraced code": """
        SQLITE
        getattr(sqlite3.Connection, "execute")(con, "update t set b = b - (select avg(b) from t)")
        d = pd.read_sql("select *, b f from t", con)
        SPLIT
        """,
    "a write that is rolled back": """
        df["b"] -= df.b.mean()
        SQLITE
        con.execute("update t set b = a")
        con.rollback()
        d = pd.read_sql("select *, b f from t", con)
        SPLIT
        """,
    "an update in a script": """
        SQLITE
        con.executescript("create table d as select *, b f from t; update d set f = y")
        d = pd.read_sql("select * from d", con)
        SPLIT
        """,
    "an update for each of many parameters": """
        SQLITE
        con.executemany("update t set b = ? where g = ?", [(v, k) for k, v in df.groupby("g").y.mean().items()])
        d = pd.read_sql("select *, b f from t", con)
        SPLIT
        """,
    "a cursor that is sorted": """
        SQLITE
        d = pd.DataFrame(sorted(con.execute("select a, b, y from t")), columns=["a", "f", "y"])
        SPLIT
        """,
    "a transaction of DuckDB": """
        DUCKDB
        con.begin()
        d = con.sql("select *, b f from t").df()
        SPLIT
        """,
    "a session of SQLAlchemy": """
        from sqlalchemy.orm import Session
        engine = sa.create_engine("sqlite://")
        df.to_sql("t", engine)
        d = pd.DataFrame(Session(engine).execute(sa.text("select *, b f from t")).all())
        SPLIT
        """,
    "Dask": """
        import dask.dataframe as dd
        d = dd.from_pandas(df, 2).assign(f=1.0).compute()
        SPLIT
        """,
}


def whole(source):
    source = scenes.joined(source)
    for word, lines in WORDS.items():
        source = source.replace(word, lines)
    return source


PAIRS = {name: (rule, whole(source)) for name, (rule, source) in PAIRS.items()}
played = scenes.fixture(
    OPENING,
    {**scenes.pairs(PAIRS), **{name: whole(source) for name, source in UNCHECKED.items()}},
    START,
)
test_the_leak_is_found_and_its_twin_is_clean = scenes.pair_test(PAIRS)
test_what_is_not_followed_is_unchecked = scenes.unchecked_test(UNCHECKED)

CONNECT = {"sqlite": "sqlite3.connect('data.db')", "duckdb": "duckdb.connect('data.db')"}
TWO_QUERIES = """
def fetch(where):
    rows = CONNECT.execute(f"select a, b, y from t where {where}").fetchall()
    return pd.DataFrame(rows, columns=["a", "f", "y"])
train, test = fetch("id < 150"), fetch("id >= FIRST")
SCORE
"""


def prepared(folder, engine, copies=0):
    import duckdb

    con = {"sqlite": sqlite3, "duckdb": duckdb}[engine].connect(str(folder / "data.db"))
    con.execute("create table t (id integer, a float, b float, y integer, patient integer)")
    rows = [(at, at**0.5, at * 0.37 % 1, at % 2, at % 60) for at in range(200)]
    con.executemany("insert into t values (?, ?, ?, ?, ?)", rows)
    con.commit()
    con.close()
    return whole(TWO_QUERIES).replace("CONNECT", CONNECT[engine])


@pytest.mark.parametrize("engine", CONNECT)
def test_two_queries_on_a_table_from_before_the_run_agree_on_its_rows(tmp_path, engine):
    script, stored = prepared(tmp_path, engine), (tmp_path / "data.db").read_bytes()
    leaky = harness.trace(tmp_path, OPENING, script.replace("FIRST", "130"))
    assert [finding["rule"] for finding in leaky.alarms] == [TEST]
    assert "20 of the 70" in leaky.alarms[0]["message"]
    honest = harness.trace(tmp_path, OPENING, script.replace("FIRST", "150"))
    honest.assert_honest()
    assert "the table t in data.db" in honest.stderr
    assert (tmp_path / "data.db").read_bytes() == stored


def test_a_group_column_is_read_from_the_table(tmp_path):
    script = prepared(tmp_path, "sqlite").replace("FIRST", "150")
    run = harness.trace(tmp_path, OPENING, script, options=("--group", "patient"))
    assert [finding["rule"] for finding in run.alarms] == ["shared-group"]


FIDELITY = """
import sqlite3, duckdb, pandas as pd
df = pd.DataFrame({"a": range(50), "s": "1"})
calls = []
con = sqlite3.connect(":memory:")
con.create_function("noted", 1, lambda a: calls.append(a) or a)
df.to_sql("t", con, index=False)
print(con.execute("select noted(a) from t limit 3").fetchall(), calls)
cursor = con.execute("insert into t values (?, ?) returning a", (7, "x"))
print(cursor.fetchall(), cursor.lastrowid, cursor.rowcount, con.total_changes, con.in_transaction)
cursor = con.execute("select a from t")
print(next(cursor), cursor.fetchone(), con.execute("select changes()").fetchall(), next(cursor))
del cursor
con.execute("select a from t").fetchone()
for row in con.execute("select a from t"):
    break
con.execute("create table u as select * from t")
con.execute("drop table t")
con.execute("alter table u rename to t")
con.set_trace_callback(print)
con.execute("select count(*) from t").fetchall()

def leave_open():
    left = duckdb.connect("left.db")
    left.execute("create or replace table t as select 1").sql("from t").df()
leave_open()
print(duckdb.connect("left.db", read_only=True).execute("from t").fetchall())

duck = duckdb.connect(config={"threads": 1})
duck.execute("select setseed(0.5)")
duck.execute("create sequence ids")
print(duck.execute("create table t as select *, random() r, nextval('ids') n from df").fetchall())
print(duck.sql("select r, n, random() from t order by random() limit 2").fetchall())
print(duck.execute("select a from t").fetchone(), duck.description, duck.fetchmany(2))
print(duck.execute("insert into t select * from t").fetchall(), duck.execute("select random()").df())
duck.execute("begin")
duck.execute("update t set s = 'x' where a = 40")
print(duck.execute("select s::int from t where a < 3 limit 2").fetchall())
duck.execute("commit")
print(duck.execute("show tables").fetchall(), duck.sql("select nextval('ids')").fetchall())
try:
    duck.execute("select nothing from t")
except duckdb.Error as error:
    print(error)
"""


def test_the_results_are_those_of_plain_python(tmp_path):
    run = harness.trace(tmp_path, FIDELITY)
    run.assert_no_fault()
    plain = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.stdout, plain.stderr) == (plain.stdout, "")


def test_a_script_without_sql_does_not_load_the_parser(tmp_path):
    script = (
        "import sys, pandas as pd\npd.DataFrame({'a': [1]}).sum()\nprint('sqlglot' in sys.modules)"
    )
    (tmp_path / "train.py").write_text(script)
    command = [sys.executable, "-m", "caulk", "run", "train.py"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("case", ["through-sqlite", "target-encoding-in-duckdb"])
def test_the_labelled_cases_are_found_on_their_line(trace, case):
    run = trace((Path(__file__).parent / "out-of-sight" / case / "leaky.py").read_text())
    assert [each["locations"][0]["line"] for each in run.alarms] == [*run.lines("leak")]
