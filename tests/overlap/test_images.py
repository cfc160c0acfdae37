import base64
import io
import json
import os
import re
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from caulk import InputError
from caulk.overlap import check_overlap
from caulk.project import stored
from caulk.render import render
from tests.overlap.pictures import encoded, photo, save
from tests.render.test_schema import VALIDATOR

PHOTOS = [photo(seed) for seed in range(40)]


def pairs(report):
    return [(it.kind, it.train.row, it.test.row) for it in report.matches]


CHANGES = {
    "smaller": lambda it: it.resize((40, 30)),
    "larger": lambda it: it.resize((500, 300), Image.NEAREST),
    "recompressed": lambda it: Image.open(io.BytesIO(encoded(it, "JPEG", quality=25))),
    "mirrored": ImageOps.mirror,
    "cropped": lambda it: it.crop((9, 2, 92, 66)),
    "darker": lambda it: ImageEnhance.Brightness(it).enhance(0.5),
    "grey": lambda it: it.convert("L"),
    "palette": lambda it: it.quantize(64),
    "blue for red": lambda it: np.asarray(it)[..., ::-1],
    "standardised": lambda it: (np.asarray(it, np.float32) - 120) / 60,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_image_is_a_near_copy_and_others_are_not(change):
    report = check_overlap(PHOTOS[:30], [*map(CHANGES[change], PHOTOS[25:])])
    assert sorted(pairs(report)) == [("near", 25 + at, at) for at in range(5)]
    assert (report.status, report.checked) == ("pass", ["exact-copy", "near-copy"])


def turned_by_exif(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.rotate(90, expand=True), exif=exif)


@pytest.mark.parametrize(
    "form",
    [
        lambda it: encoded(it, "BMP"),
        lambda it: encoded(it, "WEBP", lossless=True),
        lambda it: encoded(it.convert("RGBA"), "TIFF"),
        turned_by_exif,
        np.asarray,
        lambda it: np.asarray(it).astype(np.int64),
        lambda it: np.moveaxis(np.asarray(it, np.float32) / 255, 2, 0),
    ],
)
def test_equal_pixels_are_an_exact_copy_however_they_are_stored(form):
    report = check_overlap(PHOTOS[:2], [form(PHOTOS[1])])
    assert (report.status, pairs(report)) == ("fail", [("exact", 1, 0)])


def test_pixels_that_bytes_would_not_tell_apart_make_no_exact_copy():
    deep = np.asarray(PHOTOS[0].convert("L"), np.uint16) * 257
    ours = [
        encoded(Image.fromarray(deep)),
        encoded(PHOTOS[1], save_all=True, append_images=PHOTOS[2:3]),
    ]
    deep[0, 0] += 1
    theirs = [
        encoded(Image.fromarray(deep)),
        encoded(PHOTOS[1], save_all=True, append_images=PHOTOS[3:4]),
    ]
    assert sorted(pairs(check_overlap(ours, theirs))) == [("near", 0, 0), ("near", 1, 1)]


def test_a_shared_frame_outline_or_plain_colour_makes_no_copy():
    def framed(image):
        page = Image.new("RGB", (128, 128), "white")
        page.paste(image.resize((128, 70)), (0, 29))
        return page

    def cut_out(image):
        mask = Image.new("L", image.size)
        ImageDraw.Draw(mask).ellipse((8, 6, 88, 66), fill=255)
        return Image.composite(image, Image.new("RGB", image.size, "white"), mask)

    sides = [
        [*map(framed, some), *map(cut_out, some), Image.new("L", (40, 40), grey)]
        for some, grey in ((PHOTOS[:30], 9), (PHOTOS[30:], 200))
    ]
    assert check_overlap(*sides).findings == []


def test_among_images_that_all_look_alike_only_close_copies_count():
    alike = [Image.blend(PHOTOS[0], photo(seed), 0.43) for seed in range(100, 180)]
    report = check_overlap(alike[:40], [*alike[40:], alike[7].resize((192, 144))])
    assert pairs(report) == [("near", 7, 40)]
    assert "look much alike" in report.summary()


def test_every_copy_of_one_image_is_found():
    copies = [PHOTOS[0].resize((50 + at, 50)) for at in range(12)]
    assert check_overlap(PHOTOS[:1], copies).pairs[0].near == 12


def test_tiny_images_are_only_compared_exactly():
    tiny = np.stack([it.resize((8, 8)) for it in PHOTOS[:3]])
    report = check_overlap(tiny, np.stack([tiny[0], tiny[1] + 1]))
    assert pairs(report) == [("exact", 0, 0)]
    assert "3 images of train with a side of under 16 pixels" in report.summary()


@pytest.fixture
def folders(folder):
    train = {"cat/a.png": PHOTOS[0], "cat/b.PNG": PHOTOS[1], "dog/more/c.png": PHOTOS[2]}
    aside = {"cat/._a.png": b"x", "labels.csv": b"a\n1\n", "__MACOSX/d.png": b"x"}
    save(folder / "train", train | aside)
    test = {"cat/x.jpg": encoded(PHOTOS[2], "JPEG"), "cat/y.png": PHOTOS[0], "dog/z.png": PHOTOS[3]}
    save(folder / "test", test)


@pytest.mark.parametrize("splits", ["train test", "train/ test/*/*.*", "train test/*"])
def test_folders_are_splits_and_their_classes_are_labels(run, folders, splits):
    code, figures, text = run(splits)
    (pair,) = figures["pairs"]
    counts = [pair[it] for it in ("train_rows", "test_rows", "exact", "near", "label_conflicts")]
    assert (code, counts) == (1, [3, 3, 1, 2, 1])
    assert re.search('y.png" equals train/? row 1 "train/cat/a.png', text)
    assert "3 of its files are hidden or are no images" in text


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_cleaned_folder_is_a_list_in_which_a_second_check_finds_nothing(
    run, folder, folders, side
):
    run(f"train test --write-clean out --drop-from {side}")
    kept = {"train": ["cat/b.PNG", "cat"], "test": ["dog/z.png", "dog"]}[side]
    assert pd.read_csv(f"out/{side}.csv").values.tolist() == [
        [str(folder / side / kept[0]), kept[1]]
    ]
    code, figures, _ = run("train test".replace(side, f"out/{side}.csv"))
    assert (code, figures["pairs"][0]["near"], figures["settings"]["images"]) == (0, 0, True)


def test_paths_start_at_the_table_or_at_the_working_folder(run, folder, folders):
    (folder / "train/list.csv").write_text("file;y\ncat\\a.png;1\ntrain/dog/more/c.png;0\n")
    test = "id,file,y,p\nx,test/cat/x.jpg,1,1\nz,test/dog/z.png,0,1\n"
    _, figures, _ = run("train/list.csv b.csv --id id --label y --predictions p", b=test)
    assert [(it["train"]["row"], it["test"]["id"]) for it in figures["matches"]] == [(3, "x")]
    assert [figures["metrics"][0][it]["value"] for it in ("matched", "unmatched")] == [1, 0]


def test_a_path_among_many_columns_needs_to_be_named(run, folders):
    files = {"a": "f,a,b,c\ntrain/cat/a.png,1,2,3\n", "b": "f,a,b,c\ntest/cat/y.png,4,5,6\n"}
    code, _, text = run("a.csv b.csv", **files)
    assert (code, "to compare the images of 'f', give --image" in text) == (0, True)
    assert run("a.csv b.csv --image f")[0] == 1


@pytest.mark.parametrize("cell", [encoded, lambda it: {"bytes": encoded(it), "path": None}])
def test_a_column_of_images_in_parquet_is_found_and_can_be_cleaned(run, folders, cell):
    frame = pd.DataFrame({"img": list(map(cell, PHOTOS[:5])), **dict.fromkeys("abc", 1)})
    frame.to_parquet("a.parquet")
    _, figures, _ = run("a.parquet test --write-clean out")
    assert figures["pairs"][0]["near"] == 3
    assert pd.read_parquet("out/a.parquet")["img"].tolist() == frame["img"][[1, 4]].tolist()


def test_numpy_files_are_splits_and_can_be_cleaned(run):
    pixels = np.stack(PHOTOS[:4])
    np.save("a.npy", np.asfortranarray(pixels))
    np.savez("b.npz", x=pixels[[1, 3]], y=[0, 1], version=2)
    assert run("a.npy b.npz --write-clean out")[1]["pairs"][0]["exact"] == 2
    assert np.array_equal(np.load("out/a.npy"), pixels[::2])
    np.save("a.npy", pixels[:2])
    run("a.npy b.npz --write-clean out --drop-from test")
    kept = np.load("out/b.npz")
    assert (kept["y"].tolist(), kept["version"], kept["x"].tolist()) == (
        [1],
        2,
        pixels[3:].tolist(),
    )


def test_a_tensor_and_a_hugging_face_data_set_are_splits():
    import datasets
    import torch

    tensor = torch.from_numpy(np.stack(PHOTOS[:3])).permute(0, 3, 1, 2) / 255
    data = datasets.Dataset.from_dict({"image": PHOTOS[2:4], "label": [0, 1]})
    assert pairs(check_overlap(tensor, data)) == [("exact", 2, 0)]


def bomb(side):
    data = bytearray(encoded(Image.new("1", (8, 8))))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def test_broken_images_and_bombs_are_named_and_the_check_cannot_pass(run, folder, recwarn):
    broken = {
        "1.jpg": encoded(PHOTOS[0], "JPEG")[:900],
        "2.png": b"",
        "3.png": bomb(13_000),
        "4.png": bomb(100_000),
        "5.png": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n",
    }
    save(folder / "train", broken | {"6.png": PHOTOS[1]})
    save(folder, {"7.png": PHOTOS[2]})
    code, figures, text = run("train b.csv", b="file,y\n7.png,1\ngone.png,1\n,1\nfile://a.png,1\n")
    found = {it["name"]: it["reason"] for split in figures["splits"] for it in split["unreadable"]}
    words = [
        "truncated",
        "not an image",
        "bomb",
        "bomb",
        "not an image",
        "no such",
        "empty",
        "downl",
    ]
    assert all(word in reason for word, reason in zip(words, found.values(), strict=True)), found
    assert (code, recwarn.list) == (3, [])
    assert "could not be read in 5 of the 6 rows of train" in text
    assert repr(os.path.join("train", "3.png")) in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train b.csv", "b.csv has none that can be found"),
        ("train b.csv --image picture", "image column 'picture' is not in b.csv"),
        ("train test --text t", "no CSV"),
        ("train test --text t --image t", "--text or --image"),
        ("train test --group patient", "group column 'patient' is not in train"),
        ("train test --engine spark", "on one machine"),
        ("flat.npy test", "no array of images"),
        ("both.npz test", "several arrays"),
        ("objects.npy test", "holds Python objects"),
        ("gone.npy test", "No such file"),
    ],
)
def test_what_is_no_split_of_images_is_refused(run, folders, arguments, message):
    np.save("flat.npy", np.zeros((3, 784)))
    np.save("objects.npy", np.array([{}, {}]))
    np.savez("both.npz", train=np.zeros((2, 9, 9)), test=np.zeros((2, 9, 9)))
    code, _, text = run(arguments, b="t\nx\n")
    assert (code, message in text) == (2, True), text


def test_the_page_shows_pairs_side_by_side_and_fetches_nothing(folders):
    report = check_overlap("train", "test")
    VALIDATOR.validate(report.to_dict())
    shown = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)"', render(report, "html"))
    images = [Image.open(io.BytesIO(base64.b64decode(it))) for it in shown]
    assert sorted(pairs(check_overlap(PHOTOS[:4], images))) == [
        ("near", *it) for it in ((0, 0), (0, 1), (2, 2), (2, 3))
    ]
    edited = json.loads(json.dumps(report.to_dict()).replace("data:image", "//elsewhere"))
    assert "elsewhere" not in render(stored.load(edited), "html")


def test_a_list_of_neither_images_nor_records_is_refused():
    with pytest.raises(InputError, match="not a table"):
        check_overlap([1, 2], PHOTOS[:1])
