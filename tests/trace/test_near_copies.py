"""Texts and images that were lightly changed and are on both sides."""

import numpy as np
import pandas as pd
import pytest
from PIL import ImageOps

from tests.overlap.pictures import encoded, photo, save
from tests.overlap.test_templates import PROMPT, made
from tests.trace.harness import trace

IMPORTS = """
import glob
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
"""
SPLIT = """
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)  # leak
print(KNeighborsClassifier(1).fit(X_train, y_train).score(X_test, y_test))
"""
LOADERS = {
    "texts": """
        df = pd.read_csv("texts.csv")
        X, y = HashingVectorizer(n_features=512).transform(df["text"]), df["label"]
    """,
    "array": """
        X = np.load("images.npy")
        X, y = X.reshape(len(X), -1), np.load("labels.npy")
    """,
    "files": """
        paths = sorted(glob.glob("images/*/*.jpg"))
        X = np.stack([np.asarray(Image.open(path)).ravel() for path in paths])
        y = np.array([path.split("/")[1] for path in paths])
    """,
    "listed files": """
        df = pd.read_csv("images.csv")
        X = np.stack([np.asarray(Image.open(path)).ravel() for path in df["path"]])
        y = df["label"]
    """,
}


def write_data(folder, has_copies):
    labels = np.tile(np.random.default_rng(0).integers(0, 2, 60), 2)
    texts = made(0, 120, words=10, form=PROMPT + "{}")
    images = [photo(seed, (32, 32)) for seed in range(120)]
    if has_copies:
        texts[60:] = [text + "s" for text in texts[:60]]
        images[60:] = map(ImageOps.mirror, images[:60])
    pd.DataFrame({"id": range(120), "text": texts, "label": labels}).to_csv(folder / "texts.csv")
    np.save(folder / "images.npy", np.moveaxis(np.stack(images), 3, 1) / 255)
    np.save(folder / "labels.npy", labels)
    paths = [f"images/{label}/{at}.jpg" for at, label in enumerate(labels)]
    save(folder, {path: encoded(it, "JPEG") for path, it in zip(paths, images, strict=True)})
    pd.DataFrame({"path": paths, "label": labels}).to_csv(folder / "images.csv", index=False)


@pytest.mark.parametrize("loader", LOADERS)
def test_near_copies_on_both_sides_are_a_warning(tmp_path, loader):
    write_data(tmp_path, has_copies=True)
    run = trace(tmp_path, IMPORTS, LOADERS[loader], SPLIT)
    run.assert_no_fault()
    (finding,) = run.alarms
    assert (finding["rule"], finding["severity"]) == ("duplicate-rows", "warning")
    assert finding["locations"][0]["line"] in run.lines("leak")
    assert finding["evidence"]["near"] == ("text" if loader == "texts" else "image")
    assert 15 < finding["evidence"]["rows"] <= finding["evidence"]["of"] == 30


@pytest.mark.parametrize("loader", LOADERS)
def test_distinct_rows_are_clean(tmp_path, loader):
    write_data(tmp_path, has_copies=False)
    trace(tmp_path, IMPORTS, LOADERS[loader], SPLIT).assert_honest()


def test_one_fold_of_a_cross_validation_is_searched(tmp_path):
    write_data(tmp_path, has_copies=True)
    score = "print(cross_val_score(KNeighborsClassifier(1), X, y, cv=3).mean())"
    (finding,) = trace(tmp_path, IMPORTS, LOADERS["texts"], score).alarms
    assert "of 40 rows sampled from those scored" in finding["message"]


def test_equal_rows_are_not_counted_again(tmp_path):
    pd.DataFrame({"text": made(0, 90, words=10) * 2, "label": [0, 1] * 90}).to_csv(
        tmp_path / "texts.csv", index=False
    )
    (finding,) = trace(tmp_path, IMPORTS, LOADERS["texts"], SPLIT).alarms
    assert ("exact copy" in finding["message"], finding["count"]) == (True, 1)


def test_images_that_only_look_like_their_class_are_clean(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 300)
    patterns = np.stack([photo(seed, (32, 32)) for seed in range(2)]) / 255
    np.save(tmp_path / "images.npy", patterns[labels] + rng.normal(0, 0.02, (300, 32, 32, 3)))
    np.save(tmp_path / "labels.npy", labels)
    trace(tmp_path, IMPORTS, LOADERS["array"], SPLIT).assert_honest()
