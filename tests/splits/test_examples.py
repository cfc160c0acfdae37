import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "splits"


@pytest.fixture
def run(tmp_path, monkeypatch):
    # MNE and MOABB keep their settings and data folders under the home folder.
    for variable in ("HOME", "USERPROFILE", "_MNE_FAKE_HOME_DIR", "MNE_DATA"):
        monkeypatch.setenv(variable, str(tmp_path))
    return lambda name: runpy.run_path(str(EXAMPLES / name))


@pytest.fixture
def watch(shared_data):
    return shared_data / "windows" / "seglearn_watch.npz"


def test_the_audit_says_why_shuffling_inflates_the_watch_score(run, watch, tmp_path, capsys):
    data = dict(np.load(watch))
    kept = np.flatnonzero(data["y"] < 3)[::5]
    signals = [np.split(data["signal"], data["offsets"][1:-1])[at] for at in kept]
    np.savez(
        tmp_path / "few.npz",
        signal=np.concatenate(signals),
        offsets=np.cumsum([0, *map(len, signals)]),
        subject=data["subject"][kept],
        y=data["y"][kept],
    )
    inflated, honest = run("watch.py")["main"](tmp_path / "few.npz", tmp_path / "plot.png")
    assert inflated > 0.98 > 0.9 > honest
    shown = capsys.readouterr().out
    assert all(f"[{r}]" in shown for r in ("shared-group", "window-overlap", "constant-label"))
    assert (tmp_path / "plot.png").stat().st_size


@pytest.mark.heavy
def test_the_whole_watch_data_gives_the_documented_scores(run, watch, tmp_path):
    scores = run("watch.py")["main"](watch, tmp_path / "plot.png")
    assert scores == pytest.approx((0.992, 0.810), abs=0.01)


@pytest.mark.heavy
def test_the_mne_recipe_finds_the_very_samples_of_each_epoch(run):
    import mne

    found = run("mne_epochs.py")
    assert (found["shuffled"].status, found["shuffled"].max_window_overlap) == ("fail", 0.75)
    assert (found["cut_in_time"].status, found["cut_in_time"].max_window_overlap) == ("pass", 0)
    raw = found["raw"]
    for decim in (1, 2):
        epochs = mne.Epochs(
            raw, [[300, 0, 1], [350, 0, 1]], tmin=-0.2, tmax=0.79, baseline=None, decim=decim
        )
        for data, (start, end) in zip(
            epochs.get_data(), found["sample_range"](epochs), strict=True
        ):
            np.testing.assert_array_equal(data, raw.get_data()[:, start:end:decim])


@pytest.mark.heavy
def test_moabbs_splitters_pass_under_their_own_paradigm_only(run):
    found = run("moabb_splitters.py")
    outcomes = {name: (it.status, len(it.folds)) for name, it in found["reports"].items()}
    assert outcomes == {
        "within-session": ("pass", 12),
        "cross-session": ("pass", 6),
        "cross-subject": ("pass", 3),
    }
    assert [finding.rule for finding in found["overclaimed"].errors] == ["shared-group"]
