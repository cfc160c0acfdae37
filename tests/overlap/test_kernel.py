import itertools
import os
import random
import shutil
import string
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caulk.overlap import plain_kernel
from caulk.overlap.kernel import load_kernel
from tests.overlap import brute

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compiled():
    return pytest.importorskip("caulk.overlap._kernel", reason="the C extension was not built")


def test_the_kernel_finds_exactly_what_brute_force_does(kernel):
    assert kernel == load_kernel().NAME
    assert sum(brute.check_kernel(load_kernel(), seed) for seed in range(60)) > 1000


TEXTS = st.lists(st.text("ab é中", min_size=1, max_size=25), max_size=12)


@given(TEXTS, TEXTS, st.floats(0, 1, exclude_min=True))
def test_the_two_kernels_agree(compiled, train, test, threshold):
    for name, *more in [("NearCopies", threshold), ("WholeInside",), ("EditedInside", threshold)]:
        ours, theirs = (getattr(it, name)(test, *more) for it in (compiled, plain_kernel))
        assert brute.all_hits(ours, train) == brute.all_hits(theirs, train)


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
def test_both_kernels_find_the_same_edited_texts_and_only_true_ones(compiled, threshold):
    count = 0
    for seed in range(40):
        train, test = brute.related_texts(seed)
        documents = [one + other for one, other in itertools.pairwise(train)]
        ours, theirs = (it.EditedInside(test, threshold) for it in (compiled, plain_kernel))
        found = brute.all_hits(ours, documents)
        assert found == brute.all_hits(theirs, documents)
        short = sorted(it for it in found if len(documents[it[0]]) < 200)[:8]
        assert all(
            brute.may_be_edited_inside(test[k], documents[r], threshold) for r, k, _ in short
        )
        count += len(short)
    assert count > 100


def test_no_placing_of_light_edits_hides_a_text(kernel):
    chance = random.Random(0)

    def made(length):
        return "".join(chance.choices(string.ascii_lowercase, k=length))

    texts, documents = [made(chance.randrange(50, 600)) for _ in range(300)], []
    for text in texts:
        # Each edit loses six grams, and falls on the seam of two pieces.
        seams = range(len(text) // 16 * 16 - 16, 0, -32)
        for at in sorted(
            chance.sample(seams, min((len(text) - 4) // 55, len(seams))), reverse=True
        ):
            text = text[: at - 1] + "#" * chance.choice([0, 2, 6]) + text[at + 1 :]
        documents.append(made(200) + text + made(200))
    found = brute.all_hits(load_kernel().EditedInside(texts, 0.8), documents)
    assert {(row, key) for row, key, _ in found} == {(at, at) for at in range(300)}


def test_the_two_kernels_normalise_every_character_alike(compiled):
    texts = [f"A{chr(point)}" for point in range(0x20000)] + list(map(chr, range(0x3100)))
    assert compiled.words(texts) == plain_kernel.words(texts)


@given(st.text(st.characters(codec="ascii")))
def test_a_text_and_its_words_have_the_same_sum_of_letters(compiled, text):
    assert compiled.letter_sums([text]) == compiled.letter_sums(compiled.words([text]))
    assert any(compiled.letter_sums([text])) == any(map(str.isalnum, text))


@given(st.lists(st.text("aeE <=\u0301\u0338\u0323…ﬁ\u00a0\u1100\u1161")))
def test_the_two_kernels_compose_accents_alike(compiled, texts):
    assert compiled.words(texts) == plain_kernel.words(texts)


def test_a_pair_right_at_the_threshold_is_found(kernel):
    index = load_kernel().NearCopies(["abcdefghi"], 0.8)
    assert brute.all_hits(index, ["abcdefgh", "abcdefg"]) == {(0, 0, 0.8)}


def test_a_search_stops_at_its_limit_so_that_hits_never_pile_up(kernel):
    packed, following = (
        load_kernel().NearCopies(["same text"], 0.8).search(["same text"] * 99, 0, 10)
    )
    assert (len(packed) // 16, following) == (10, 10)


def test_the_c_kernel_lets_other_threads_run(compiled):
    index, texts = compiled.NearCopies(["some text"], 0.001), ["other words " * 100] * 5000
    before, finished = sys.getswitchinterval(), []
    worker = threading.Thread(target=lambda: finished.append(index.search(texts, 0, 1)))
    # With no forced switches, this thread runs again early only if the search lets go.
    sys.setswitchinterval(100)
    try:
        worker.start()
        ran_meanwhile = not finished
        worker.join()
    finally:
        sys.setswitchinterval(before)
    assert ran_meanwhile


def test_the_c_kernel_refuses_wrong_arguments(compiled):
    with pytest.raises(TypeError):
        compiled.words(["a", 1])
    with pytest.raises(TypeError):
        compiled.NearCopies(["a"], 0.8).search([b"a"], 0, 1)
    with pytest.raises(ValueError, match="threshold"):
        compiled.NearCopies(["a"], float("nan"))


UNDER_SANITIZER = """
import random, _kernel, _split, brute

print(sum(brute.check_kernel(_kernel, seed) for seed in range(400)))
assert brute.all_hits(_kernel.NearCopies([], 0.8), ["text", ""]) == set()
assert brute.all_hits(_kernel.WholeInside(["", "a"]), ["a" * 9, ""]) == set()
for seed in range(200):
    train, test = brute.related_texts(seed)
    documents = [*train, *(2 * text for text in train)]
    brute.all_hits(_kernel.EditedInside(test, [1e-300, 0.5, 0.8, 1][seed % 4]), documents)
chance = random.Random(0)
for _ in range(100_000):
    text = "".join(chance.choices('a,,""\\n\\r' + chance.choice("bé中😀"), k=chance.randrange(12)))
    columns = ([], None, [])[: chance.randrange(4)]
    _split.split(text, ",", chance.random() < 0.8, chance.choice(["", "a"]), columns)
    _kernel.letter_sums([text])
"""


@pytest.mark.heavy
def test_the_extensions_are_clean_under_address_sanitizer(tmp_path):
    found = shutil.which("gcc") and subprocess.getoutput("gcc -print-file-name=libasan.so")
    if not found or not os.path.isabs(found):
        pytest.skip("needs gcc with libasan")
    flags = ["-shared", "-fPIC", "-g", "-O1", "-Wall", "-Werror", "-fno-sanitize-recover=all"]
    flags += ["-fsanitize=address,undefined", "-I", sysconfig.get_path("include")]
    for package, name in (("overlap", "_kernel"), ("tables", "_split")):
        sources = (ROOT / "src/caulk" / package).glob("*.c")
        subprocess.run(["gcc", *flags, *sources, "-o", tmp_path / f"{name}.so"], check=True)
    shutil.copy(brute.__file__, tmp_path)
    variables = {"LD_PRELOAD": found, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    result = subprocess.run(
        [sys.executable, "-c", UNDER_SANITIZER],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert int(result.stdout) > 10_000
