"""`caulk overlap` on images: ciFAIR's listed pairs, planted copies, and the model's threshold.

    python benchmarks/overlap_images.py cifair TRAIN TEST [--pairs CSV] [--peer PYTHON]
    python benchmarks/overlap_images.py planted PHOTOS [--among 50000] [--copies 300]
    python benchmarks/overlap_images.py shots PHOTOS [--among 250]

TRAIN and TEST are folders with a folder for each class. CSV has the columns `test` and `train`,
with paths below those folders. PYTHON is an interpreter that has imagededup.
"""

import argparse
import csv
import io
import json
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from overlap import measure
from PIL import Image, ImageEnhance, ImageOps

from caulk.overlap import check_overlap

PHASH = """
import sys
from imagededup.methods import PHash
from imagededup.handlers.search.retrieval import HashEval

hasher = PHash(verbose=False)
train, test = (hasher.encode_images(it, recursive=True, num_enc_workers=1) for it in sys.argv[1:])
search = HashEval(
    test=train,
    queries=test,
    distance_function=hasher.hamming_distance,
    verbose=False,
    threshold=10,
    search_method="brute_force_cython",
    num_dist_workers=1,
)
print(sum(map(bool, search.retrieve_results().values())))
"""


def compressed(image, quality):
    out = io.BytesIO()
    image.save(out, "JPEG", quality=quality)
    return Image.open(out)


def resized(image, chance):
    factor = chance.choice([0.5, 0.75, 1.5, 2])
    way = chance.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS, Image.NEAREST])
    return image.resize([round(side * factor) for side in image.size], way)


def cropped(image, chance, least=0.0, most=0.1):
    left, top, right, bottom = (chance.uniform(least, most) for _ in range(4))
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def recoloured(image, chance):
    hue, *rest = image.convert("HSV").split()
    turn = chance.randrange(-25, 26)
    image = Image.merge("HSV", [hue.point(lambda it: (it + turn) % 256), *rest]).convert("RGB")
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(chance.uniform(0.6, 1.4))
    return image.convert("L") if chance.random() < 0.2 else image


def everything(image, chance):
    image = ImageOps.mirror(recoloured(cropped(image, chance), chance))
    return compressed(resized(image, chance), 75)


DISTORTIONS = {
    "resized": resized,
    "recompressed": lambda image, chance: compressed(image, chance.randrange(30, 91)),
    "mirrored": lambda image, chance: ImageOps.mirror(image),
    "cropped": cropped,
    "recoloured": recoloured,
    "all at once": everything,
    "cropped by 10% to 15% a side": lambda image, chance: cropped(image, chance, 0.1, 0.15),
}


def photographs(folder, count):
    files = sorted(it for it in folder.rglob("*") if it.suffix.lower() in (".jpg", ".jpeg", ".png"))
    random.Random(0).shuffle(files)
    return files[:count]


def matches_in(path):
    with open(path, encoding="utf-8") as file:
        return list(map(json.loads, file))


def planted(arguments, scratch):
    """The test split has the copies of each kind, and as many photographs that are none."""
    files = photographs(arguments.photos, arguments.among + arguments.copies)
    train, fresh = files[: -arguments.copies], files[-arguments.copies :]
    chance, test, truth = random.Random(1), [], []
    for name, distort in DISTORTIONS.items():
        for file in chance.sample(train, arguments.copies):
            test.append(distort(Image.open(file).convert("RGB"), chance))
            truth.append((name, os.fspath(file)))
    check_overlap(train, [*test, *map(Image.open, fresh)], matches=scratch / "pairs.jsonl")
    pairs = {(it["test_row"], it["train_excerpt"]) for it in matches_in(scratch / "pairs.jsonl")}
    found = Counter(name for row, (name, file) in enumerate(truth) if (row, file) in pairs)
    for name in DISTORTIONS:
        print(f"{name:30} {found[name] / arguments.copies:.1%} found among {len(train):,}")
    flagged = len({row for row, _ in pairs if row >= len(truth)})
    print(f"of {len(fresh)} other photographs, {flagged} were flagged")


def cifair(arguments, scratch):
    folders, out = (arguments.train, arguments.test), scratch / "pairs.jsonl"
    command = "-m", "caulk", "overlap", *folders, "--jobs", 1, "--matches", out, "--report", "-"
    _, cpu, wall, memory = measure(1, *command)
    matches = sorted(matches_in(out), key=lambda it: it["similarity"])
    closest = {it["test_row"]: it for it in matches}
    across = sum(it["train_label"] != it["test_label"] for it in closest.values())
    print(f"caulk: {cpu:.1f} s CPU, {wall:.1f} s wall, {memory:.0f} MB")
    print(
        f"{len(closest)} test images flagged, {across} ({across / len(closest):.1%}) across classes"
    )
    if arguments.pairs:
        with open(arguments.pairs, encoding="utf-8") as file:
            listed = [
                (os.path.join(folders[1], it["test"]), os.path.join(folders[0], it["train"]))
                for it in csv.DictReader(file)
            ]
        pairs = {(it["test_excerpt"], it["train_excerpt"]) for it in matches}
        images = len({test for test, _ in listed} & {test for test, _ in pairs})
        print(f"{len(pairs.intersection(listed))} of {len(listed)} pairs, {images} of their images")
    if arguments.peer:
        flagged, peer, wall, _ = measure(1, "-c", PHASH, *folders, python=arguments.peer)
        print(f"pHash: {peer:.1f} s CPU ({peer / cpu:.1f}x), {wall:.1f} s wall, {flagged} flagged")


def shots(arguments, scratch):
    """Two views of each photograph, by other crops and tilts, stand in for two shots."""
    chance = random.Random(2)
    images = [
        Image.open(it).convert("RGB") for it in photographs(arguments.photos, arguments.among)
    ]

    def view(image):
        tilted = image.rotate(chance.uniform(-10, 10), Image.BICUBIC)
        return ImageEnhance.Brightness(cropped(tilted, chance, 0.05, 0.25)).enhance(
            chance.uniform(0.7, 1.3)
        )

    train, test = list(map(view, images)), list(map(view, images[: len(images) // 3]))
    out = scratch / "pairs.jsonl"
    check_overlap(train, test, semantic=True, semantic_threshold=0.5, matches=out)
    matches = matches_in(out)
    is_right = np.array([it["train_row"] == it["test_row"] for it in matches])
    scores = np.array([it["similarity"] if it["kind"] == "semantic" else 2 for it in matches])
    for threshold in (2, 0.95, 0.9, 0.85, 0.8, 0.7):
        right, wrong = ((it & (scores >= threshold)).sum() for it in (is_right, ~is_right))
        name = "without a model" if threshold > 1 else f"at {threshold}"
        print(f"{name}: {right} of {len(test)} found, and {wrong} other pairs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("cifair")
    for name in ("train", "test", "--pairs", "--peer"):
        part.add_argument(name)
    part.set_defaults(run=cifair)
    for run, among in ((planted, 50_000), (shots, 250)):
        part = parts.add_parser(run.__name__)
        part.add_argument("photos", type=Path)
        part.add_argument("--among", type=int, default=among)
        part.add_argument("--copies", type=int, default=300)
        part.set_defaults(run=run)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.run(arguments, Path(scratch))


if __name__ == "__main__":
    main()
