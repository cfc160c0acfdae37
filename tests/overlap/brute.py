"""The definitions of matching, written as directly as possible, and generated input for them."""

import random
import struct
import unicodedata


def normalised(text):
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in folded)
    has_letter = any(unicodedata.category(char)[0] in "LN" for char in kept)
    return " ".join(kept.split()) if has_letter else ""


def grams(text):
    return {text[at : at + 5] for at in range(max(len(text) - 4, 1))} if text else set()


def near(train, test, threshold):
    ours, theirs = ([grams(text) for text in side] for side in (train, test))
    return {
        (row, key, len(one & other) / len(one | other))
        for row, one in enumerate(ours)
        for key, other in enumerate(theirs)
        if one & other and len(one & other) / len(one | other) >= threshold
    }


def contained(train, test):
    return {
        (row, key, len(text) / len(document))
        for row, document in enumerate(train)
        for key, text in enumerate(test)
        if 5 <= len(text) < len(document) and text in document
    }


def may_be_edited_inside(text, document, threshold):
    """Whether a stretch of the document has enough of the text, though the whole is no copy."""
    ours, width = grams(text), len(text) + 2 * int((1 - threshold) * len(text))
    stretches = (document[at : at + width] for at in range(len(document)))
    least = 2 * threshold / (1 + threshold)
    is_there = any(len(ours & grams(it)) / len(ours) >= least for it in stretches)
    return is_there and len(text) < len(document) and not near([text], [document], threshold)


def without(text, windows):
    starts = [at for at in range(len(text)) if text[at : at + 16] in windows]
    covered = {at + offset for at in starts for offset in range(16)}
    gaps = "".join("\x1d" if at in covered else char for at, char in enumerate(text)).split("\x1d")
    rest = "\x1d".join(it.strip(" ") for it in gaps if it.strip(" "))
    return text if not covered else rest if len(rest) >= 5 else ""


def all_hits(searcher, texts, limit=7):
    hits, start = [], 0
    while start < len(texts):
        packed, start = searcher.search(texts, start, limit)
        hits += struct.iter_unpack("=IId", packed)
    assert len(hits) == len(set(hits))
    return set(hits)


def related_texts(seed):
    """Two lists of texts that are edits of a few originals, so that many pairs are borderline."""
    chance = random.Random(seed)
    alphabet = chance.choice(
        ["ab", "abc ", "abcdefghijklmnop ", "aé\0", "中文字a", "😀\ud800b\U0010ffff"]
    )

    def made(length):
        return "".join(chance.choices(alphabet, k=length))

    def edited(text):
        for _ in range(chance.choice([0, 1, 1, 2, 5])):
            at = chance.randrange(len(text) + 1)
            cut = chance.choice([0, 1, 3, len(text) // 8])
            text = text[:at] + made(chance.choice([0, 1, 4, len(text) // 8])) + text[at + cut :]
        return text

    originals = [made(chance.choice([1, 4, 5, 9, 14, 30, 80, 80, 1500])) for _ in range(4)]
    train, test = ([edited(chance.choice(originals)) for _ in range(20)] for _ in range(2))
    return train, [text for text in test if text]


def check_kernel(kernel, seed):
    """Compare a kernel with the definitions on one generated case, and count its matches."""
    train, test = related_texts(seed)
    chance = random.Random(seed)
    threshold = chance.choice([0.01, 0.3, 0.5, 2 / 3, 0.7, 0.8, 0.9, 1.0])
    expected = near(train, test, threshold)
    assert all_hits(kernel.NearCopies(test, threshold), train) == expected
    assert all_hits(kernel.WholeInside(test), train) == contained(train, test)
    windows = {text[at : at + 16] for text in test[:3] for at in range(0, len(text) - 16, 11)}
    assert kernel.without(train, "".join(windows)) == [without(it, windows) for it in train]
    assert kernel.words(train) == list(map(normalised, train))
    return len(expected)
