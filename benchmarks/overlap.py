"""`caulk overlap` beside DuckDB and rensa on real sentences, and its memory at ten times the rows.

    apt-get install dict-gcide dict-wn dict-foldoc dict-jargon linux-doc-6.1 python3.11-doc perl-doc
    pip install -r benchmarks/requirements.txt
    python benchmarks/overlap.py [--only exact near short template index ...] [--keep FOLDER]

Each contender is a process of its own that reads the same two CSV files, on one thread. Times are
CPU seconds of the whole process, the least of `--repeat` runs.
"""

import argparse
import collections
import csv
import gzip
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from pathlib import Path

TRAIN_ROWS, TEST_ROWS = 820_000, 50_000
TEMPLATE_ROWS, INDEX_ROWS = (10_000, 100_000), (1_000, 10_000)
PROMPT = (
    "You are a careful assistant. Read the following customer message, decide which of our "
    "departments should deal with it, and answer with nothing but that department's name: "
)
THRESHOLD = 0.8
SOURCES = ("share/dictd/*.dict.dz", "share/doc/*/html/_sources/**/*.txt", "share/perl/*/**/*.pod")


def paragraphs():
    files = {file.resolve() for pattern in SOURCES for file in Path("/usr").glob(pattern)}
    for file in sorted(files):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".dz" else file.read_bytes()
        text = re.sub(r"\[[^\]\n]*Webster[^\]\n]*\]", "", data.decode("utf-8", "ignore"))
        yield from (" ".join(part.split()) for part in re.split(r"\n\s*\n|\n(?=\S+\n +\S)", text))


def write_csv(path, texts):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "text"])
        writer.writerows(enumerate(texts))


def make_files(folder):
    source = list(paragraphs())
    sentences = [
        sentence
        for paragraph in source
        for sentence in re.split(r"(?<=[a-z)]{2}[.!?]) ", paragraph)
        if 20 <= len(sentence) <= 1000
    ]
    if len(sentences) < TRAIN_ROWS + TEST_ROWS:
        sys.exit(f"Only {len(sentences):,} sentences; install the packages named in {__file__}.")
    random.Random(0).shuffle(sentences)
    train = sentences[TEST_ROWS : TEST_ROWS + TRAIN_ROWS]
    write_csv(folder / "test.csv", sentences[:TEST_ROWS])
    write_csv(folder / "train.csv", train)
    print(f"sentences of {sum(map(len, train)) / len(train):.0f} characters on average")

    # Whole documents, of which some recur on the test side with one word in a hundred dropped.
    running = " ".join(source)
    for size in (1_000, 10_000, 100_000):
        chance = random.Random(size)
        documents = [running[at : at + size] for at in range(0, 66_000_000, size)]
        chance.shuffle(documents)
        test, train = documents[: len(documents) // 11], documents[len(documents) // 11 :]
        for at in range(0, len(test), 10):
            test[at] = " ".join(word for word in train[at].split() if chance.random() > 0.01)
        write_csv(folder / f"test-{size}.csv", test)
        write_csv(folder / f"train-{size}.csv", train)


def texts_in(path):
    with open(path, encoding="utf-8", newline="") as file:
        return [row[1] for row in csv.reader(file)][1:]


def make_more(folder, part):
    """The files of one part, from the sentences."""
    train, test = (texts_in(folder / f"{it}.csv") for it in ("train", "test"))
    chance = random.Random(0)
    if part == "memory":
        write_csv(folder / "memory-train.csv", train * 10)
    elif part == "short":
        counts = collections.Counter(re.findall("[a-z]{2,}", " ".join(test)))
        words = [word for word, _ in counts.most_common(20_000)]
        for name, rows in (("train", 600_000), ("test", 40_000)):
            texts = (" ".join(chance.choices(words, k=12)) for _ in range(rows))
            write_csv(folder / f"short-{name}.csv", texts)
    elif part == "template":
        for name, prompt in (("plain", ""), ("template", PROMPT)):
            write_csv(folder / f"{name}-train.csv", (prompt + it for it in train[:200_000]))
            for rows in TEMPLATE_ROWS:
                write_csv(folder / f"{name}-{rows}.csv", (prompt + it for it in train[-rows:]))
    elif part == "index":
        # There are too few sentences, so some are the first half of one and the rest of another.
        halves = (chance.sample(train, 2) for _ in range(1_000_000 - len(train)))
        more = [one[: len(one) // 2] + other[len(other) // 2 :] for one, other in halves]
        write_csv(folder / "index-train.csv", train + more)
        for rows in INDEX_ROWS:
            write_csv(folder / f"index-{rows}.csv", test[:rows])


def with_duckdb(train, test):
    import duckdb

    # DuckDB has neither NFKC nor case folding, so it does a little less than caulk.
    key = r"trim(regexp_replace(lower(nfc_normalize(text)), '[^\p{L}\p{M}\p{N}]+', ' ', 'g'))"
    read = "read_csv(?, all_varchar = true, header = true)"
    query = f"""
        SELECT count(*) FROM (SELECT {key} AS k FROM {read})
        WHERE k != '' AND k IN (SELECT {key} FROM {read})"""
    return duckdb.connect(config={"threads": 1}).execute(query, [test, train]).fetchone()[0]


def with_rensa(train, test):
    from rensa import RMinHash, RMinHashLSH

    words = re.compile(r"[^\W_]+")

    def batches(path):
        with open(path, encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            next(rows)
            while batch := [row[1] for _, row in zip(range(100), rows, strict=False)]:
                folded = (unicodedata.normalize("NFKC", text).casefold() for text in batch)
                texts = (" ".join(words.findall(text)) for text in folded)
                yield [[t[i : i + 5] for i in range(len(t) - 4)] or [t] for t in texts]

    # With 16 bands of 8, a pair right at the threshold is a candidate 95 times in 100.
    index = RMinHashLSH(threshold=THRESHOLD, num_perm=128, num_bands=16)
    known = []
    for batch in batches(test):
        for grams, sketch in zip(batch, RMinHash.from_token_sets(batch, 128, 42), strict=True):
            index.insert(len(known), sketch)
            known.append(set(grams))
    found = set()
    for batch in batches(train):
        candidates = index.query_all(RMinHash.from_token_sets(batch, 128, 42))
        for grams, keys in zip(batch, candidates, strict=True):
            if keys := [key for key in keys if key not in found]:
                ours = set(grams)
                for key in keys:
                    common = len(ours & known[key])
                    if common / (len(ours) + len(known[key]) - common) >= THRESHOLD:
                        found.add(key)
    return len(found)


def measure(repeat, *arguments, python=sys.executable, **variables):
    """The output, CPU seconds, wall seconds and peak megabytes of the quickest run."""
    threads = dict.fromkeys(("RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    runs = []
    for _ in range(repeat):
        start = time.perf_counter()
        process = subprocess.Popen(
            [python, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | threads | variables,
        )
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
        cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
        runs.append((json.loads(output), cpu, wall, usage.ru_maxrss / 1024))
    return min(runs, key=lambda run: run[1])


def caulk(repeat, train, test, figure, *options, **variables):
    command = ["-m", "caulk", "overlap", train, test, "--text", "text", "--jobs", 1, *options]
    report, *usage = measure(repeat, *command, "--report", "-", **variables)
    return report["figures"]["pairs"][0][figure], *usage


def census(repeat, folder, rows):
    """Whole rows of a few common words and three numbers, which all look alike as text."""
    chance = random.Random(0)
    words = ["Private", "Self-emp", "Government", "Never-married", "United-States", "Bachelors"]
    files = folder / "census-train.csv", folder / "census-test.csv"
    for path, count in zip(files, (rows * 4 // 5, rows // 5), strict=True):
        with open(path, "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*"abcdefgh", "age", "hours", "weight"])
            for _ in range(count):
                numbers = [chance.randrange(*it) for it in ((18, 80), (20, 60), (10**4, 10**6))]
                writer.writerow([*chance.choices(words, (60, 20, 10, 5, 3, 2), k=8), *numbers])
    report, *usage = measure(repeat, "-m", "caulk", "overlap", *files, "--report", "-")
    return report["figures"]["pairs"][0]["near"], *usage


def show(name, run):
    found, cpu, wall, memory = run
    found = sum(found.values()) if isinstance(found, dict) else found
    print(f"{name:38} {found:7,} found {cpu:7.2f} s CPU {wall:7.2f} s wall {memory:6.0f} MB")
    return run


def against_duckdb(repeat, files):
    ours = show("exact, caulk", caulk(repeat, *files, "exact", "--no-near", "--no-contained"))
    peer = show("exact, DuckDB", measure(repeat, __file__, "duckdb", *files))
    print(f"  {peer[1] / ours[1]:.1f}x")


def against_rensa(repeat, files):
    ours = show("near, caulk", caulk(repeat, *files, "near", "--no-contained"))
    peer = show("near, rensa with verification", measure(1, __file__, "rensa", *files))
    print(f"  {peer[1] / ours[1]:.1f}x")


def with_template(repeat, folder):
    for rows in TEMPLATE_ROWS:
        runs = []
        for name in ("plain", "template"):
            files = folder / f"{name}-train.csv", folder / f"{name}-{rows}.csv"
            runs.append(show(f"{rows:,} test rows, {name}", caulk(repeat, *files, "near")))
        print(f"  {runs[1][1] / runs[0][1]:.2f}x")


def with_index(repeat, folder):
    corpus, index = folder / "index-train.csv", folder / "corpus.index"
    command = "-m", "caulk", "index", corpus, "-o", index, "--text", "text", "--jobs", 1
    report, cpu, _, memory = measure(1, *command, "--report", "-")
    sizes = f"{report['figures']['size'] / 1e6:.0f} MB for {corpus.stat().st_size / 1e6:.0f} MB"
    print(f"index of {sizes} built in {cpu:.1f} s CPU and {memory:.0f} MB")
    for rows in INDEX_ROWS:
        test = folder / f"index-{rows}.csv"
        slow = show(f"{rows:,} test rows, corpus", caulk(repeat, corpus, test, "matching_pairs"))
        quick = show(f"{rows:,} test rows, index", caulk(repeat, index, test, "matching_pairs"))
        print(f"  {slow[1] / quick[1]:.1f}x; the same numbers of pairs: {slow[0] == quick[0]}")


def main():
    parts = ("exact", "near", "short", "template", "index", "memory", "long", "python", "rows")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--keep", type=Path, help="keep the generated files in this folder")
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    repeat = arguments.repeat
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        files = folder / "train.csv", folder / "test.csv"
        if not files[0].exists() and arguments.only != ["rows"]:
            # A child's peak memory starts from its parent's, so the parent must stay small.
            subprocess.run([sys.executable, __file__, "make", folder], check=True)
        for part in {"short", "template", "index", "memory"}.intersection(arguments.only):
            if not (folder / f"{part}-train.csv").exists():
                subprocess.run([sys.executable, __file__, "more", folder, part], check=True)
        if "exact" in arguments.only:
            against_duckdb(repeat, files)
        if "near" in arguments.only:
            against_rensa(repeat, files)
            show("all searches, caulk", caulk(repeat, *files, "contained"))
        if "short" in arguments.only:
            for compare in (against_duckdb, against_rensa):
                compare(repeat, (folder / "short-train.csv", folder / "short-test.csv"))
        if "template" in arguments.only:
            with_template(repeat, folder)
        if "index" in arguments.only:
            with_index(repeat, folder)
        if "memory" in arguments.only:
            options = ("near", "--id", "id", "--matches", os.path.join(scratch, "matches.csv"))
            once = show("ids and every match", caulk(1, *files, *options))
            large = caulk(1, folder / "memory-train.csv", files[1], *options)
            print(f"  {show('the same, ten times the training rows', large)[3] / once[3]:.2f}x")
        if "long" in arguments.only:
            for size in (1_000, 10_000, 100_000):
                documents = folder / f"train-{size}.csv", folder / f"test-{size}.csv"
                show(f"near, documents of {size:,}", caulk(1, *documents, "near"))
            contained = caulk(1, documents[0], files[1], "contained", "--no-near")
            show("sentences contained in those", contained)
        if "rows" in arguments.only:
            sizes = 50_000, 500_000
            small, large = (show(f"{n:,} census rows", census(repeat, folder, n)) for n in sizes)
            print(f"  {large[1] / small[1]:.1f}x the time for 10x the rows")
        if "python" in arguments.only:
            show("near, the Python kernel", caulk(1, *files, "near", CAULK_KERNEL="python"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["make"]:
        make_files(Path(sys.argv[2]))
    elif sys.argv[1:2] == ["more"]:
        make_more(Path(sys.argv[2]), sys.argv[3])
    elif peer := {"duckdb": with_duckdb, "rensa": with_rensa}.get("".join(sys.argv[1:2])):
        print(peer(*sys.argv[2:]))
    else:
        main()
