"""Tables as people save them give the clean table's result, or a message that names the cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pe import InputError
from napari_pe.base import cells, tables
from napari_pe.base.tables import read_table, write_table
from napari_pe.tabular.forms import read_forms
from napari_pe.tabular.schema import Choice, FormField

SCHEMA = (
    FormField(name="d_dimer", label="D-dimer", columns=["d_dimer"]),
    FormField.flag("cancer"),
    FormField(name="sex", label="Sex", columns=["sex"], choices=[Choice(label=s) for s in "FM"]),
)
CLEAN = "study,d_dimer,cancer,sex\n0123e4567890,1.5,1,F\n007,1250,0,M\nc,,,\n"
FORMS = np.array([[1.5, 1, 0], [1250, 0, 1], [np.nan] * 3])


def table_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1250", "1.250"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("1250", '"1,250"'),
        "PE audit, spring\n\nExported:,today,,\n" + CLEAN,
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("d_dimer,cancer", "D-Dimer,CANCER").replace(",F", ",f"),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,").replace("c,,,", "c,NA,n/a,-"),
        CLEAN.replace(",1,", ",1.0,").replace(",0,", ",0E+00,"),
        CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,"),
        "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_each_way_of_saving_gives_the_same_forms(tmp_path, text):
    table = table_of(tmp_path, text)
    np.testing.assert_array_equal(read_forms(table, SCHEMA), FORMS)
    assert list(table.cells["study"]) == ["0123e4567890", "007", "c"]


def test_a_workbook_with_a_title_gives_the_same_forms(tmp_path):
    rows = [["Audit"], [], ["study", "D dimer", "cancer", "sex"], ["0123e4567890", 1.5, True, "F"]]
    rows += [["007", 1250, False, "M"], ["c"]]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(read_forms(table, SCHEMA), FORMS)
    assert list(table.cells["study"]) == ["0123e4567890", "007", "c"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("cancer", "tumour"), "no column named cancer"),
        (CLEAN.replace(",M", ",X"), "row 3: sex is 'X'; expected one of F, M"),
        ("Title\n\n" + CLEAN.replace("1.5", "<0.2"), "row 4: d_dimer is '<0.2'"),
        (CLEAN.replace(",1,", ",2,"), "row 2: cancer is '2'"),
        (CLEAN.replace("1.5", '"1,500"'), "row 2: d_dimer is '1,500'.*decimal mark"),
        (CLEAN.replace(",", ";").replace("1.5", "1.500"), "decimal mark"),
        (CLEAN.replace("1.5", "1,5"), "row 2: a value in a column with no name"),
        (CLEAN.replace("study", "Sex"), "two columns are named sex"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "empty"),
    ],
)
def test_what_is_unclear_is_named_and_never_guessed(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_forms(table_of(tmp_path, text), SCHEMA)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["°", "Søren", "Größe µg", "Nuñez \N{EN DASH} 5 €", "plain"])
def test_what_excel_saves_on_windows_keeps_its_letters(tmp_path, encoding, text):
    mark = "\ufeff" * (encoding == "utf-16-be")
    table = table_of(tmp_path, f"{mark}a\t{text}\r\n{text}\t1\r\n", encoding)
    assert table.cells.to_dict("list") == {"a": [text], text: ["1"]}


def test_what_is_not_text_and_too_many_rows_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a table of text"):
        table_of(tmp_path, CLEAN, "utf-32")
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="over the limit"):
        table_of(tmp_path, CLEAN)


@given(st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 4)), min_size=1, max_size=6))
def test_numbers_read_the_same_with_either_decimal_mark(values):
    for marks in (str.maketrans("", ""), str.maketrans(".,", ",.")):
        texts = [f"{value:,.4f}".translate(marks) for value in values]
        assert list(cells.numbers(tables.Table.of(pd.DataFrame({"x": texts})), "x")) == values


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "-1.5", "-", "plain"]
    write_table(pd.DataFrame({"=name": pd.Categorical(texts), "x": -1.0}), tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert list(written["'=name"]) == ["'" + text for text in texts[:4]] + texts[4:]
    assert set(written["x"]) == {"-1"}
