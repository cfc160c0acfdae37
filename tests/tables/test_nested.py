"""Lists and chat messages are read as their texts, in every format."""

import json

import pandas as pd
import polars as pl
import pytest

from caulk import InputError
from caulk.overlap import check_overlap
from caulk.tables import open_table, read_table

QUESTION = 'A robe takes 2 bolts of "blue" fiber and half that much white fiber. How many in all?'
CHATS = [
    [{"role": "user", "content": f"Question:\n{QUESTION}"}, {"role": "assistant", "content": "3"}],
    [{"role": "user", "content": "Name a river."}],
]
TEXTS = [f"Question:\n{QUESTION}\n3", "Name a river."]


@pytest.fixture(params=["jsonl", "json", "parquet", "csv", "csv of json", "pandas", "polars"])
def chats(request, tmp_path):
    frame, path = pd.DataFrame({"id": [1, 2], "messages": CHATS}), tmp_path / "chats"
    if request.param == "polars":
        return pl.DataFrame({"id": [1, 2], "messages": CHATS})
    if request.param in ("parquet", "pandas"):
        frame.to_parquet(path)
        return pd.read_parquet(path) if request.param == "pandas" else path
    if request.param == "csv of json":
        frame["messages"] = frame.messages.map(json.dumps)
    if "csv" in request.param:
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=request.param == "jsonl")
    return path


@pytest.mark.parametrize("column", ["messages", "messages.content", "Messages.Content"])
def test_messages_are_their_texts(chats, column):
    assert read_table(chats).text(column) == TEXTS
    with open_table(chats) as stream:
        assert [text for batch in stream.batches([column]) for text in batch.text(column)] == TEXTS


@pytest.mark.parametrize("column", ["messages", "messages.content"])
def test_a_question_inside_a_chat_is_found(chats, column):
    test = {"question": [QUESTION, "What is the longest river that flows through Budapest?"]}
    report = check_overlap(chats, test, text="question", train_text=column, contained=True)
    assert report.to_dict()["figures"]["pairs"][0]["contained"] == 1


def test_a_field_that_no_row_has_is_an_error(chats):
    with open_table(chats) as stream, pytest.raises(InputError, match=r"'messages\.body' is not"):
        stream.find("messages.body")


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (["a\nb", None, "c"], "a\nb\nc"),
        ([{"from": "human", "value": "hi"}, {"from": "gpt", "value": "yes"}], "hi\nyes"),
        ([{"role": "user", "content": [{"type": "text", "text": "hi"}]}], "hi"),
        ([{"role": "model", "parts": [{"text": "hi"}]}], "hi"),
        ({"title": "b", "body": "a", "year": 1999}, "a\nb\nyear: 1999"),
        ('["a", "b"] and more', '["a", "b"] and more'),
        ([], ""),
    ],
)
def test_other_shapes_are_their_texts(cell, text):
    assert read_table({"x": [cell]}).text("x") == [text]
