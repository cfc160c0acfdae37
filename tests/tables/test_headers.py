"""A file without a header keeps its first row, and its columns are numbered."""

import pandas as pd
import pytest

from caulk import InputError
from caulk.overlap import check_overlap
from caulk.tables import read_table


@pytest.mark.parametrize(
    "content",
    [
        "1,108,43\n0,5,77\n1,200,9\n",
        "5.1,3.5,1.4,0.2,setosa\n7.0,3.2,4.7,1.4,versicolor\n",
        "39, State-gov, ?, <=50K\n50, Private, 13, <=50K\n38, Private, 9, >50K\n",
        "p,x,s\ne,x,s\ne,b,y\np,x,y\n",
        "ham\tSee you at noon\nspam\tWin a prize\nham\tOn my way\n",
        "2024-01-01\t1,5\n2024-01-02\t2,5\n",
        "7,0,0,0\n2,0,0,13\n",
        "1,2,3\n4,5,6\n",
        "17\n4\n",
        "Oslo,0\nLyon,1\nKyiv,0\n",
    ],
)
def test_a_first_row_that_is_like_the_others_is_data(read, content):
    table = read(content)
    assert table.columns == [str(at + 1) for at in range(len(table.columns))]
    assert list(table.rows) == list(range(1, content.count("\n") + 1))
    assert "has no header" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2\n5,3,9\n1,8,2\n",
        ",0,1\n0,0.5,0.7\n1,0.2,0.1\n",
        "0,1,2,label\n5,3,9,cat\n1,8,2,dog\n",
        "country,2019,2020\nPeru,31,32\nChad,15,16\n",
        "400.0,400.5,401.0\n0.31,0.12,0.77\n",
        "id,10,50,95\n1,3,4,9\n",
        "question,answer\nWhy?,Because\nHow?,So\n",
        "word,meaning\n" + "".join(f"{it},a {it}\n" for it in [*"abcdefghij", "word"]),
        "a,b\n1,2\na,b\n3,4\n",
    ],
)
def test_names_that_are_numbers_are_still_a_header(read, content):
    table = read(content)
    assert (table.has_header, table.rows[0]) == (True, 2)


def test_a_sheet_without_a_header_keeps_its_first_row(tmp_path):
    frame = pd.DataFrame([[1, 108.5, "a"], [0, 5.5, "b"]])
    frame.to_excel(path := tmp_path / "t.xlsx", header=False, index=False)
    assert read_table(path).text("2") == ["108.5", "5.5"]


def exact_copies(tmp_path, train, test):
    (tmp_path / "train.csv").write_text(train)
    (tmp_path / "test.csv").write_text(test)
    report = check_overlap(tmp_path / "train.csv", tmp_path / "test.csv")
    return report.to_dict()["figures"]["pairs"][0]["exact"]


def test_files_without_a_header_are_compared_on_all_columns(tmp_path):
    train = "1,108,43\n0,5,77\n1,200,9\n"
    assert exact_copies(tmp_path, train, "1,40,214\n0,31,18\n1,66,250\n") == 0
    assert exact_copies(tmp_path, train, "0,31,18\n1,108,43\n1,66,250\n") == 1


@pytest.mark.parametrize("test", ["0,1,2\n1,108,43\n", "108,43\n5,77\n"])
def test_numbered_columns_that_may_not_line_up_are_refused(tmp_path, test):
    with pytest.raises(InputError, match=r"train\.csv has no header"):
        exact_copies(tmp_path, "1,108,43\n0,5,77\n", test)
