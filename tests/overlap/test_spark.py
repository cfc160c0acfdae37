"""On a real cluster of two executors, bound to loopback."""

import json
import os
import random
import sys

import pandas as pd
import pytest

from caulk import InputError
from caulk.overlap import check_overlap, sources, template

pytestmark = pytest.mark.heavy

CLUSTER = "local-cluster[2,1,1024]"
OPTIONS = {"text": "text", "id": "id", "group": "site", "label": "y", "contained": True}


def table(seed, rows):
    chance = random.Random(seed)
    stems = ["".join(random.Random(at).choices("abcdefgh ", k=60)) for at in range(40)]
    return pd.DataFrame(
        {
            "id": [f"{seed}-{at}" for at in range(rows)],
            "text": [
                chance.choice(stems) + chance.choice(["", "!", " é", " x" * 30])
                for _ in range(rows)
            ],
            "site": [chance.choice([None, "a", f"only {seed}"]) for _ in range(rows)],
            "y": [chance.randrange(2) for _ in range(rows)],
        }
    )


TRAIN, VAL, TEST = table(0, 5000), table(1, 10), table(2, 30)


def test_the_command_starts_a_cluster_and_gives_the_same_report(caulk_command, tmp_path):
    TRAIN.to_csv(tmp_path / "train.csv", sep=";", encoding="utf-16", index=False)
    TEST.to_csv(tmp_path / "test.csv", index=False)
    command = ["overlap", "train.csv", "test.csv", "--text", "text", "--id", "id", "--report", "-"]
    local = caulk_command(*command, "--matches", "local.csv")
    spark = caulk_command(
        *command, "--matches", "spark.csv", "--engine", "spark", "--master", CLUSTER
    )
    assert spark.returncode == 1, spark.stderr
    assert json.loads(spark.stdout) == json.loads(local.stdout)
    assert (tmp_path / "spark.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


@pytest.fixture(scope="module")
def spark():
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = (
            SparkSession.builder.master(CLUSTER)
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "4")
            .getOrCreate()
        )
        yield session
        session.stop()


def distributed(spark, frame):
    rows = frame.astype(object).where(frame.notna(), None).values.tolist()
    return spark.createDataFrame(spark.sparkContext.parallelize(rows, 3), list(frame.columns))


def test_spark_frames_give_the_same_report_and_training_rows_avoid_the_driver(spark, monkeypatch):
    expected = check_overlap(TRAIN, VAL, TEST, **OPTIONS)
    on_driver, original = [], sources.Rows.__init__

    def counting(self, part, numbers, *rest):
        on_driver.append(len(numbers))
        original(self, part, numbers, *rest)

    monkeypatch.setattr(sources.Rows, "__init__", counting)
    report = check_overlap(distributed(spark, TRAIN), VAL, distributed(spark, TEST), **OPTIONS)
    assert report.to_dict() == expected.to_dict()
    assert len(report.findings) > 10
    assert sum(on_driver) == len(VAL) + len(TEST) + template.HEAD_ROWS
    # The driver is listed along with the two executors.
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3


def test_whole_rows_of_a_spark_frame_give_the_same_report(spark):
    train = TRAIN[:300]
    report = check_overlap(distributed(spark, train), TEST, id="id")
    assert report.to_dict() == check_overlap(train, TEST, id="id").to_dict()
    with pytest.raises(InputError, match=r"holds numbers \(train, row 0: '45323'\) but dates"):
        check_overlap(distributed(spark, pd.DataFrame({"d": [45323]})), {"d": ["2024-02-01"]})


def test_a_float_column_of_a_spark_frame_matches_its_text(spark):
    frame = spark.createDataFrame([("a", 0.1), ("b", None), ("c", 0.3)], "t string, x float")
    report = check_overlap(frame, {"t": ["a", "b", "c"], "x": ["0.1", "", "0.31"]}, near=None)
    assert [(it.rule, it.count) for it in report.findings] == [("exact-copy", 2)]


def test_one_spark_frame_can_hold_every_split(spark):
    both = pd.concat([TEST.assign(part="Test"), TRAIN.assign(part="train")])
    report = check_overlap(distributed(spark, both), split="part", **OPTIONS)
    assert report.to_dict() == check_overlap(both, split="part", **OPTIONS).to_dict()


def test_a_repeated_id_in_a_spark_frame_names_its_rows(spark):
    train = distributed(spark, pd.concat([TRAIN, TRAIN[7:8]]))
    with pytest.raises(InputError, match="train, rows 7 and 5000: the id '0-7' is repeated"):
        check_overlap(train, TEST, **OPTIONS)


def test_executors_read_a_folder_and_report_its_faults(spark, folder):
    os.mkdir("train")
    TRAIN[:2000].to_parquet("train/0.parquet")
    TRAIN[2000:].to_json("train/1.jsonl.gz", orient="records", lines=True)
    (folder / "train/2.csv").write_text("")
    report = check_overlap("train", TEST, engine="spark", **OPTIONS)
    assert report.to_dict() == check_overlap("train", TEST, **OPTIONS).to_dict()
    (folder / "train/2.csv").write_text("id,text,site,y\n1,a,b,0\n2,a\n")
    with pytest.raises(InputError, match=r"2\.csv, row 3: the row has 2 cells"):
        check_overlap("train", TEST, engine="spark", **OPTIONS)
