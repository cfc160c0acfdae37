import pytest

from caulk import InputError
from caulk.overlap import build_index, check_overlap, semantic

pytestmark = pytest.mark.heavy

TRAIN = ["A man is playing the guitar.", "The dog sleeps on the sofa.", "Prices rose in May.", ""]
TEST = [
    "Ein Mann spielt Gitarre.",
    "A dog is asleep on the sofa.",
    "prices rose in may",
    "",
    "Tea?",
]


def test_a_translation_and_a_paraphrase_warn_and_copies_are_not_counted_twice():
    import torch

    state = torch.get_rng_state()
    report = check_overlap({"text": TRAIN}, {"text": TEST}, text="text", semantic=True)
    found = {(it.kind, it.train.row, it.test.row) for it in report.matches}
    assert found == {("semantic", 0, 0), ("semantic", 1, 1), ("exact", 2, 2)}
    assert [(it.rule, it.count) for it in report.warnings] == [("paraphrase", 2)]
    assert report.pairs[0].matching_pairs == {"exact": 1, "near": 0, "contained": 0, "semantic": 2}
    assert torch.equal(state, torch.get_rng_state())


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        check_overlap({"text": TRAIN}, {"text": TEST}, text="text", semantic=tmp_path)


def test_another_shot_of_a_scene_needs_the_model():
    from PIL import Image
    from sklearn.datasets import load_sample_images

    temple, flower = map(Image.fromarray, load_sample_images().images)
    train = [flower, b"broken", temple.rotate(9).crop((90, 50, 420, 380))]
    test = [temple.crop((40, 0, 440, 400)), flower.resize((200, 150))]
    found = {(it.kind, it.train.row) for it in check_overlap(train, test, semantic=True).matches}
    assert found == {("near", 0), ("semantic", 2)}


def test_an_index_keeps_the_embeddings(folder, monkeypatch):
    build_index({"text": TRAIN}, "a.index", text="text", semantic=True)
    direct = check_overlap({"text": TRAIN}, {"text": TEST}, text="text", semantic=True)
    monkeypatch.delattr(semantic, "embed_rows")
    assert check_overlap("a.index", {"text": TEST}, semantic=True).matches == direct.matches
