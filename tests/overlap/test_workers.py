import functools
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from caulk import InputError
from caulk.overlap import check_overlap, reading, workers
from caulk.tables import jsonfile, stream
from tests.overlap.pictures import encoded, photo, save


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """Send every task but the first to another process, in small batches; list the processes."""
    for module, name, value in [
        (workers, "_WORTH_STARTING", 0),
        (workers, "_WORTH_SENDING", 0),
        (jsonfile, "BLOCK", 300),
        (stream, "BATCH_ROWS", 7),
        (reading, "_IMAGES_AT_ONCE", 2),
    ]:
        monkeypatch.setattr(module, name, value)
    processes, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: processes.append(popen(*a, **k)) or processes[-1]
    )
    yield processes
    assert all(it.returncode is not None for it in processes)


def assert_same_on_two_cores(started, *splits, **options):
    one = check_overlap(*splits, jobs=1, matches="1.csv", **options)
    assert one.matches
    assert not started
    assert check_overlap(*splits, jobs=2, matches="2.csv", **options).to_dict() == one.to_dict()
    assert started
    assert Path("1.csv").read_bytes() == Path("2.csv").read_bytes()


def test_files_of_every_streamed_format_give_the_same_report_on_two_cores(folder, started):
    texts = [f"Straße number {at * at} is the address of customer {at}" for at in range(60)]
    frame = pd.DataFrame({"id": range(60), "chat": [[{"content": it}] for it in texts]})
    os.mkdir("train")
    frame.to_json("train/a.jsonl", orient="records", lines=True)
    frame.to_parquet("train/b.parquet")
    frame.to_csv("train/c.csv")
    test = {"q": [it.upper() for it in texts[::7]]}
    assert_same_on_two_cores(started, "train", test, text="q", train_text="chat.content", id="id")


def test_images_give_the_same_report_on_two_cores(folder, started):
    images = [photo(seed) for seed in range(9)]
    save(folder / "train", {f"{at}.png": it for at, it in enumerate([*images, b"broken"])})
    assert_same_on_two_cores(started, "train", [encoded(it, "JPEG") for it in images[3:]])


@pytest.mark.parametrize(
    ("last", "message"),
    [('{"id": 3, "t": "x"}', "rows 4 and 51: the id '3' is repeated"), ("{", "row 51: .*; repair")],
)
def test_a_fault_is_named_by_whichever_process_meets_it(folder, last, message):
    Path("a.jsonl").write_text("".join(f'{{"id": {at}, "t": "x"}}\n' for at in range(50)) + last)
    with pytest.raises(InputError, match=message):
        check_overlap("a.jsonl", {"t": ["x"]}, text="t", id="id", jobs=2, near=None)


def test_a_process_that_dies_is_an_error():
    with workers.Workers(2) as some, pytest.raises(InputError, match="fewer --jobs"):
        list(some.run([int, functools.partial(os._exit, 1)]))


def test_a_script_without_a_main_guard_runs_once(folder):
    Path("script.py").write_text(
        "import os\n"
        "from caulk.overlap import workers\n"
        "print('ran')\n"
        "workers._WORTH_STARTING = workers._WORTH_SENDING = 0\n"
        "with workers.Workers(2) as some:\n"
        "    print(len(set(some.run([os.getpid, os.getpid]))))\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "ran\n2\n"
