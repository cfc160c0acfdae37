"""`.caulk/`, in which a run leaves the lineage of its files for later ones."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caulk.lineage.blocks import Blocks
from caulk.lineage.parcels import Parcels
from caulk.lineage.rows import Rows
from caulk.record.store import Store, stamp
from tests.trace import processes
from tests.trace.projects import ON_PATH, caulk, project
from tests.trace.test_pipelines import THREE


@pytest.fixture
def folder(tmp_path):
    """A project whose first two stages have run, the first with a leak."""
    made = project(tmp_path, THREE, leaks=True)
    caulk(made, "exec", "make", "w.npy")
    return made


def notes(folder):
    return [path for path in (folder / ".caulk").rglob("*") if path.is_file()]


def test_a_file_that_was_edited_is_not_mistaken_for_the_one_that_was_noted(folder):
    before = os.stat(folder / "data.npz")
    data = dict(np.load(folder / "data.npz"))
    np.savez(folder / "data.npz", X=data["X"] + 1, y=data["y"])
    os.utime(folder / "data.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(folder / "data.npz").st_size == before.st_size
    caulk(folder, "run", "train.py")
    done = caulk(folder, "run", "evaluate.py")
    assert (done.alarms, done.verdicts) == ([], ["clean"])
    assert done.report["figures"]["scores"][0]["reason"] == "clean from data.npz on"


def test_a_project_that_is_moved_keeps_its_store(folder, tmp_path):
    moved = Path(shutil.move(folder, tmp_path / "elsewhere"))
    caulk(moved, "run", "evaluate.py").assert_leaks()


def test_the_store_of_the_first_release_with_one_still_opens(tmp_path):
    kept = Path(__file__).parents[1] / "stored" / "store-1"
    folder = shutil.copytree(kept, tmp_path / "project")
    (folder / "store").rename(folder / ".caulk")
    caulk(folder, "run", "evaluate.py").assert_leaks()


def test_no_store_neither_reads_nor_writes_it(folder, tmp_path):
    assert caulk(folder, "run", "--no-store", "evaluate.py").code == 3
    fresh = project(tmp_path / "fresh", THREE, leaks=True)
    caulk(fresh, "exec", "--no-store", "make").assert_leaks()
    assert not (fresh / ".caulk").exists()


def test_git_does_not_see_it(folder):
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    seen = subprocess.check_output(["git", "status", "--short"], cwd=folder, text=True)
    assert notes(folder)
    assert "data.npz" in seen
    assert ".caulk" not in seen


@pytest.mark.parametrize("damage", [b"junk", b'{"version": 99}\n'])
def test_a_note_that_cannot_be_read_costs_the_verdict_and_says_why(folder, damage):
    for path in (folder / ".caulk" / "files").glob("*/*"):
        path.write_bytes(damage)
    done = caulk(folder, "run", "evaluate.py")
    assert (done.code, "clean" in done.verdicts) == (3, False)
    assert "in .caulk could not be read" in done.stderr


def test_a_store_that_cannot_be_written_costs_the_run_nothing(tmp_path):
    folder = project(tmp_path, {**THREE, ".caulk": "a file"}, leaks=True)
    done = caulk(folder, "exec", "make")
    done.assert_leaks()
    assert ".caulk could not be written" in done.stderr


def test_runs_at_the_same_time_share_it(folder):
    environment = processes.ENVIRONMENT | ON_PATH

    def run(number):
        line = f"mkdir {number} && cd {number} && python ../prepare.py && python ../train.py"
        return subprocess.call(
            [*processes.CAULK, "exec", "sh", "-c", line], cwd=folder, env=environment
        )

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(3))) == [3, 3, 3]
    for number in range(3):
        line = f"cd {number} && python ../evaluate.py"
        caulk(folder, "exec", "sh", "-c", line).assert_leaks()


def test_it_holds_no_cell_of_the_data(tmp_path):
    rows = "".join(f"secret{n},name{n % 5},{31337.25 + n},{n % 2}\n" for n in range(60))
    prepare = """import pandas as pd
df = pd.read_csv('raw.csv', index_col='id').sample(frac=1)
df.assign(x=df.x - df.groupby('g').x.transform('mean')).to_parquet('out.parquet')"""
    folder = project(tmp_path, {"raw.csv": f"id,g,x,y\n{rows}", "prepare.py": prepare})
    caulk(folder, "run", "--group", "g", "--time", "x", "prepare.py")
    stored = b"".join(path.read_bytes() for path in notes(folder))
    assert b"prepare.py" in stored
    for cell in (b"secret", b"name1", b"31337", np.float64(31338.25).tobytes()):
        assert cell not in stored


def test_the_notes_that_were_used_least_lately_make_room(tmp_path):
    store, files = Store(str(tmp_path / "store")), [tmp_path / f"{n}" for n in range(6)]
    for number, file in enumerate(files):
        file.write_text("x" * (number + 1))
        store.add_note(stamp(str(file)), file.name, bytes(20_000))
    for path in (tmp_path / "store").glob("files/*/*"):
        os.utime(path, (int(path.parent.name),) * 2)
    assert store.note_on(stamp(str(files[0])), "0")
    store.prune(most=90_000)
    kept = [file.name for file in files if store.note_on(stamp(str(file)), file.name)]
    assert kept == ["0", "4", "5"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), st.data())
def test_rows_mean_the_same_in_a_process_that_numbers_them_otherwise(counts, data):
    here, there = Blocks(), Blocks()
    blocks = [here.new(count) for count in counts]
    there.new(17)
    ids = st.lists(st.integers(-1, sum(counts) - 1)).map(lambda ids: np.array(ids, np.int64))
    slices = st.slices(sum(counts)).map(range(sum(counts)).__getitem__)
    rows = Rows(data.draw(ids | slices))
    sender, receiver = (Parcels(each, "/a", "/a") for each in (here, there))
    theirs = receiver.unpack(sender.pack(blocks[::-1]))[::-1]
    expected = [
        -1,
        *(id for block in theirs for id in range(block.start, block.start + block.count)),
    ]
    arrived, whole = receiver.unpack(sender.pack((rows, rows.set)))
    assert arrived.ids.tolist() == [expected[id + 1] for id in rows.ids]
    assert whole == arrived.set
    assert sender.unpack(receiver.pack(arrived)).ids.tolist() == rows.ids.tolist()


@pytest.mark.parametrize("copies", [0, 30_000])
def test_it_is_small_beside_a_large_table_and_still_knows_its_copies(tmp_path, copies):
    rows = np.random.default_rng(0).integers(0, 1000, (120_000, 12)).astype(float)
    rows[:copies] = rows[len(rows) - copies :]
    files = {
        "prepare.py": "import numpy as np\nnp.save('half.npy', np.load('raw.npy') / 2)",
        "train.py": """import numpy as np
rows = np.load('half.npy')
w = np.linalg.lstsq(rows[:90_000, 1:], rows[:90_000, 0], rcond=None)[0]
print(np.mean((rows[90_000:, 1:] @ w - rows[90_000:, 0]) ** 2))""",
    }
    folder = project(tmp_path, files)
    np.save(folder / "raw.npy", rows)
    caulk(folder, "run", "prepare.py")
    found = [each["evidence"]["rows"] for each in caulk(folder, "run", "train.py").alarms]
    assert found == [copies] * bool(copies)
    assert copies or sum(path.stat().st_size for path in notes(folder)) < 10_000
