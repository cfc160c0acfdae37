"""Shared prompts, and benchmark questions that were edited and put inside them."""

import json
import random
import string

import pytest

from caulk.overlap import check_overlap

PROMPT = (
    "You are a careful assistant. Read the following customer message, decide which of our "
    "departments should deal with it, and answer with nothing but that department's name: "
)


def texts(train, test, **options):
    return check_overlap({"text": train}, {"text": test}, text="text", **options)


def pairs(report, kind="near"):
    return sorted((it.train.row, it.test.row) for it in report.matches if it.kind == kind)


def made(seed, count, words=3, form="{}"):
    chance = random.Random(seed)

    def word():
        return "".join(chance.choices(string.ascii_lowercase, k=5))

    return [form.format(" ".join(word() for _ in range(words))) for _ in range(count)]


@pytest.mark.parametrize("form", [PROMPT + "{}", "{} " + PROMPT, PROMPT[:90] + "{} " + PROMPT[90:]])
def test_a_template_is_discounted_and_named(kernel, form):
    train, test = made(1, 30, form=form), made(2, 20, form=form)
    (body,) = made(3, 1)
    train, test = [*train, form.format(body)], [*test, form.format(body + "x")]
    report = texts(train, test)
    assert pairs(report) == [(30, 20)]
    assert "assistant" in report.settings["template"]
    assert "see --no-discount-template" in report.summary()


def test_without_the_discount_the_template_is_blamed():
    train, test = made(1, 30, form=PROMPT + "{}"), made(2, 20, form=PROMPT + "{}")
    (finding,) = texts(train, test, discount_template=False).findings
    assert (finding.count, finding.evidence["template"]["explains"]) == (20, 20)
    assert "--no-discount-template" in finding.help


def test_each_of_several_templates_is_discounted():
    forms = [prompt + ": {}" for prompt in made(0, 6, words=40)]
    train, test = (
        [text for at, form in enumerate(forms) for text in made(seed + at, 20, form=form)]
        for seed in (10, 20)
    )
    report = texts([*train, test[50] + "x"], test)
    assert pairs(report) == [(120, 50)]


@pytest.mark.parametrize("side", [0, 1])
def test_a_template_on_one_side_hides_no_near_copy(kernel, side):
    plain = made(1, 20, words=7)
    prompted = [*made(2, 20, words=7, form=PROMPT + "{}"), PROMPT + plain[4][:-1]]
    report = texts(*[[prompted, plain], [plain, prompted]][side])
    assert pairs(report) == [[(20, 4)], [(4, 20)]][side]


def test_a_few_test_rows_with_the_training_template_are_no_copies():
    form = PROMPT + "{}"
    assert texts(made(1, 30, form=form), made(2, 3, form=form)).findings == []


def test_an_edit_within_the_template_hides_no_copy():
    train, test = (made(seed, 20, words=12, form=PROMPT + "{}") for seed in (1, 2))
    assert pairs(texts(train, [*test, train[3].replace("message", "note")])) == [(3, 20)]


def test_many_copies_of_a_test_text_are_no_template():
    (text,) = made(0, 1, words=20)
    train = [f"{text} {at}" for at in range(30)]
    assert pairs(texts(train, [text + " x", *made(1, 10, words=20)])) == [(0, 0)]


def test_two_questions_about_one_name_are_no_copies():
    names = made(0, 20, words=2)
    train = [f"In which year, by the most reliable accounts, was {it}" for it in names]
    test = [f"Who were the parents and the grandparents of {it}" for it in names]
    assert texts(train, test).findings == []


def test_a_template_does_not_make_a_word_long_enough_to_look_for():
    train, test = (made(seed, 20, words=9, form=PROMPT + "{}") for seed in (1, 2))
    assert texts([*train, PROMPT + "hello again to you"], [*test, PROMPT + "hello"]).findings == []


def test_rows_that_are_all_template_are_listed_as_skipped():
    report = texts(*([f"{PROMPT} {at}" for at in range(start, start + 20)] for start in (0, 50)))
    assert "20 rows of test with hardly any text besides the template" in report.summary()


def test_phrases_that_long_documents_share_are_no_template():
    form = "On the other hand it must be said that {}"
    train, test = (made(seed, 20, words=200, form=form) for seed in (1, 2))
    assert texts(train, test).settings["template"] is None


def test_a_second_check_finds_nothing_though_cleaning_reveals_a_template(folder):
    test = made(1, 30, words=7)
    train = [*test[:25], *made(2, 20, words=7, form=PROMPT + "{}"), PROMPT + test[29][:-1]]
    (folder / "a.jsonl").write_text("".join(json.dumps({"text": it}) + "\n" for it in train))
    report = check_overlap("a.jsonl", {"text": test}, text="text", write_clean="clean")
    assert (report.pairs[0].near, report.cleaned[0].dropped) == (25, 26)
    assert check_overlap("clean/a.jsonl", {"text": test}, text="text").findings == []


QUESTION = (
    "A baker makes 48 rolls each morning and sells them in bags of six. She keeps two bags for "
    "her family. How many bags does she sell in a week?"
)


@pytest.mark.parametrize(
    ("old", "new", "is_found"),
    [
        ("48", "49", True),
        ("keeps", "really keeps", True),
        ("How many", "Work out how many", True),
        ("A baker", "Jo", True),
        ("She keeps two bags for her family. ", "", False),
        (". She", ". " + "Other words come between. " * 8 + "She", False),
    ],
)
def test_a_lightly_edited_text_is_found_inside_a_document(kernel, old, new, is_found):
    before, after = made(0, 2, words=150)
    report = texts([f"{before} {QUESTION.replace(old, new)} {after}"], [QUESTION])
    assert [(it.rule, it.severity, it.evidence["edited"]) for it in report.findings] == [
        ("contained-text", "warning", 1)
    ] * is_found
    assert all("each morning" in it.train.excerpt for it in report.matches)


def test_each_pair_is_reported_once_and_a_whole_copy_is_an_error(kernel):
    (more,) = made(0, 1, words=50)
    edited = QUESTION.replace("48", "12")
    report = texts([f"{QUESTION} {more}", f"{edited} {more}", edited + " Why?"], [QUESTION])
    assert report.pairs[0].matching_pairs == {"exact": 0, "near": 1, "contained": 2}
    assert report.errors[0].evidence["edited"] == 0


def test_a_prompted_test_text_is_found_edited_in_a_document():
    test = [*made(1, 20, words=20, form=PROMPT + "{}"), PROMPT + QUESTION]
    (more,) = made(0, 1, words=100)
    assert pairs(texts([more + QUESTION.replace("48", "7")], test), "contained") == [(0, 20)]


def test_edited_questions_of_gsm8k_are_found_in_chats_and_no_others(shared_data):
    train, test = (
        [json.loads(line) for line in (shared_data / f"text/gsm8k/{it}.jsonl").open()]
        for it in ("train", "test")
    )
    planted = [it | {"question": it["question"].replace(" ", " very ", 1)} for it in test[:50]]
    chats = [
        [{"role": "user", "content": PROMPT + it["question"]}, {"content": it["answer"]}]
        for it in [*train, *planted]
    ]
    report = texts(chats, [it["question"] for it in test])
    assert {it.test.row for it in report.matches} == set(range(50))
