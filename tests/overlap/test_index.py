import json
import os
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

from caulk import InputError
from caulk.cli import invoke
from caulk.overlap import build_index, check_overlap
from caulk.overlap.index import postings, reader
from caulk.tables import stream
from tests.overlap import brute
from tests.overlap.pictures import encoded, photo, save
from tests.overlap.test_templates import PROMPT, QUESTION, made
from tests.render.test_schema import VALIDATOR

STORED = Path(__file__).parents[1] / "stored" / "index-1"


@pytest.fixture(autouse=True)
def small_segments(folder, monkeypatch):
    monkeypatch.setattr(stream, "BATCH_ROWS", 7)
    monkeypatch.setattr(postings, "MOST_ROWS", 16)
    monkeypatch.setattr(postings, "MOST_CHARS", 3000)


def same_matches(corpus, *later, index="a.index", **options):
    """Compare the report and every pair with those of the corpus itself, and count the pairs."""
    reports, pairs = [], []
    for first in (corpus, index):
        report = check_overlap(first, *later, matches="pairs.jsonl", **options).to_dict()
        report["figures"]["notes"] = [it for it in report["figures"]["notes"] if "stands" not in it]
        for match in report["figures"]["matches"]:
            match["train"]["image"] = bool(match["train"]["image"])
        reports.append(report)
        pairs.append(sorted(Path("pairs.jsonl").read_bytes().splitlines()))
    assert pairs[0] == pairs[1]
    assert reports[0] == reports[1]
    return len(pairs[0])


def write(name, **columns):
    rows = (dict(zip(columns, it, strict=True)) for it in zip(*columns.values(), strict=True))
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_an_index_gives_the_same_matches_at_any_threshold(kernel):
    count = 0
    for seed in range(24):
        chance, (train, test) = random.Random(seed), brute.related_texts(seed)
        write("a.jsonl", t=[*train, *(one + " " + train[0] for one in train[:9])])
        options = {"text": "t", "normalize": chance.choice(["unicode", "none"])}
        build_index("a.jsonl", "a.index", **options)
        options["near"] = chance.choice([None, 0.3, 0.6, 0.8, 0.8, 1])
        options |= {"contained": seed % 4 > 0, "discount_template": seed % 3 > 0}
        count += same_matches("a.jsonl", {"t": test}, min_contained=5, **options)
    assert count > 1000


@pytest.mark.parametrize("test_form", ["{}", PROMPT + "{}"])
def test_an_index_gives_the_same_matches_through_templates(kernel, test_form):
    bodies = [*made(1, 30, words=2), *made(2, 30, words=12)]
    train = [PROMPT + f"{it[:6]} and this is the second part of it {it[6:]}" for it in bodies]
    write("a.jsonl", t=[*train, f"{bodies[40]} {QUESTION.replace('48', '4')} {bodies[50]}"])
    build_index("a.jsonl", "a.index", text="t")
    test = [test_form.format(it.removeprefix(PROMPT)[:-1]) for it in [*train[::3], QUESTION]]
    assert same_matches("a.jsonl", {"t": test}, text="t") > 10


def test_ids_labels_groups_and_several_files_and_splits_are_kept():
    os.mkdir("corpus")
    rows = {"q": ["one", "", "three"], "a": list("xyz"), "id": [1, 2, 3], "y": [0, 1, None]}
    write("corpus/0.jsonl", **rows, g=["s1", "s2", None])
    pd.DataFrame(rows | {"g": "s3"}).to_parquet("corpus/1.parquet")
    options = {"text": ["q", "a"], "id": "id", "label": "y", "group": "g"}
    report = build_index("corpus", "a.index", **options)
    VALIDATOR.validate(report.to_dict())
    assert (report.status, report.rows) == ("pass", 6)
    later = [rows | {"y": [1, 1, 1], "g": it} for it in (["s1", "S_02", "n"], ["s3"] * 3)]
    assert same_matches("corpus", *later, **options) == 15
    assert same_matches("corpus", later[0], text=["q", "a"]) == 6


def test_only_rows_that_may_match_are_fetched(monkeypatch):
    monkeypatch.setattr(postings, "MOST_ROWS", 250)
    monkeypatch.setattr(postings, "MOST_CHARS", 10**6)
    texts = made(0, 500, words=12)
    build_index({"t": texts}, "a.index", text="t")
    fetched, content_of = [], reader.content_of
    monkeypatch.setattr(
        reader, "content_of", lambda *it: fetched.extend(it[0].numbers) or content_of(*it)
    )
    (pair,) = check_overlap("a.index", {"t": [texts[77] + "s", *made(1, 20, words=12)]}).pairs
    assert (pair.train_rows, pair.near) == (500, 1)
    assert len(fetched) < 25


def test_an_index_of_images_gives_the_same_matches(folder):
    images = {f"{at % 2}/{at}.png": photo(at) for at in range(9)}
    save(folder / "train", images | {"0/broken.png": b""})
    save(folder / "test", {"a/1.jpg": encoded(photo(3), "JPEG"), "b/2.png": photo(4)})
    report = build_index("train", "a.index")
    assert (report.status, "broken.png" in report.summary()) == ("incomplete", True)
    assert same_matches("train", "test") == 2


def test_the_commands_work_without_the_corpus(run, capsys):
    Path("a.csv").write_text("body\nHello there\nother\n")
    assert invoke(["index", "a.csv", "-o", "a.index", "--text", "body"]) == 0
    assert "wrote a.index: 2 rows" in capsys.readouterr().out
    os.remove("a.csv")
    code, _, text = run(
        "a.index b.csv --text q --write-clean out --drop-from test", b="q\nhello there\nx\n"
    )
    assert (code, "equals a.csv row 2" in text) == (1, True)
    assert Path("out/b.csv").read_text() == "q\nx\n"


def test_a_corpus_that_has_changed_cannot_pass_but_one_that_was_only_touched_can():
    def status():
        return check_overlap("a.index", {"t": ["new"]}).status

    os.mkdir("corpus")
    Path("corpus/a.csv").write_text("t\nold\n")
    build_index("corpus", "a.index", text="t")
    os.utime("corpus/a.csv", (0, 0))
    assert status() == "pass"
    Path("corpus/b.csv").write_text("t\nnew\n")
    assert status() == "incomplete"
    os.replace("corpus/b.csv", "corpus/a.csv")
    assert status() == "incomplete"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("b.csv a.index --text t", "only be the first"),
        ("a.index b.csv --text u", "holds ['t'], not ['u']"),
        ("a.index b.csv --text t --text u", "holds ['t'], not"),
        ("a.index b.csv --image u", "holds ['t'], not images"),
        ("a.index b.csv --group u", "was not built with --group u"),
        ("a.index b.csv --label t", "was not built with --label t"),
        ("a.index b.csv --normalize none", "was not built with --normalize none"),
        ("a.index b.csv --write-clean out", "no format to write"),
        ("a.index b.csv --engine spark", "on one machine"),
    ],
)
def test_what_an_index_cannot_answer_is_refused(run, arguments, message):
    build_index({"t": ["x"], "u": ["y"]}, "a.index", text="t")
    code, _, text = run(arguments, b="t,u\nx,y\n")
    assert (code, message in text) == (2, True), text


def test_a_failed_build_leaves_the_old_index_and_no_other_file_is_replaced():
    Path("a.csv").write_text("id,t\n1,x\n1,y\n")
    Path("notes.txt").write_text("mine")
    build_index("a.csv", "a.index", text="t")
    before = {it: it.read_bytes() for it in Path().iterdir()}
    for path, options, message in [
        ("a.index", {"text": "t", "id": "id"}, "is repeated"),
        ("a.index", {}, "whole rows cannot be indexed"),
        ("a.csv", {"text": "t"}, "is an input"),
        ("notes.txt", {"text": "t"}, "will not be overwritten"),
    ]:
        with pytest.raises(InputError, match=message):
            build_index("a.csv", path, **options)
    assert {it: it.read_bytes() for it in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it[:-1], "truncated or damaged"),
        (lambda it: it[:14], "truncated or damaged"),
        (lambda it: it[:20] + it[28:], "truncated or damaged"),
        (lambda it: it.replace(b'"rows"', b'"cows"'), "truncated or damaged"),
        (
            lambda it: it[:16] + b"\xff" * (it.index(b'{"name') - 16) + it[it.index(b'{"name') :],
            "damaged",
        ),
        (lambda it: it.replace(b"index 1", b"index 2"), "version 2"),
    ],
)
def test_a_damaged_or_newer_index_is_refused(change, message):
    build_index({"t": ["some text"]}, "a.index", text="t")
    Path("a.index").write_bytes(change(Path("a.index").read_bytes()))
    with pytest.raises(InputError, match=message):
        check_overlap("a.index", {"t": ["some text"]})


def test_indexes_of_version_1_give_the_matches_of_their_corpora(kernel):
    """These files never change: a new format gets a new folder beside them."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    options = {"text": "text", "id": "id", "label": "label", "group": "group"}
    assert same_matches("train.jsonl", "test.jsonl", index="texts.index", **options) == 6
    assert same_matches("train.npy", "test.npy", index="images.index") == 2
