"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest

from bayes_alpha.cli import reading
from bayes_alpha.cli.reading import read_cells
from bayes_alpha.cli.table import make_table
from tests import data


@pytest.fixture
def read(tmp_path):
    def read(content, name="loans.csv", **options):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return make_table(read_cells(tmp_path / name, "approved"), **options)

    return read


def assert_clean(table, loans):
    assert table.numeric == ["income", "age"]
    assert table.X.to_numpy().tolist() == loans.iloc[:, :3].to_numpy().tolist()
    assert table.y.tolist() == loans["approved"].tolist()


def with_cell(frame, column, value):
    """The frame with `value` in data row 3."""
    frame = frame.astype(object)
    frame.loc[2, column] = value
    return frame


SAVED = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 9),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n  \n", 3),
    "title": lambda text: "Loans of 2024\n\n" + text,
    "details that name the label": lambda text: "Label,approved\n" + text,
    "footer": lambda text: text + "Exported on Monday\n",
    "totals": lambda text: text + "720000,,,\n",
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "label's name in capitals": lambda text: text.replace("approved", "APPROVED"),
    "label in another case": lambda text: text.replace(",yes", ",Yes", 3).replace(",no\n", ",no.\n", 3),
}


@pytest.mark.parametrize("change", SAVED.values(), ids=SAVED)
def test_saved_another_way(read, loans, change):
    assert_clean(read(change(loans.to_csv(index=False))), loans)


def test_parquet_and_gzip(read, loans, tmp_path):
    duckdb.from_df(loans.astype({"housing": object, "approved": object})).to_parquet(str(tmp_path / "made"))
    parquet = (tmp_path / "made").read_bytes()
    assert_clean(read(parquet, "loans.parquet"), loans)
    assert_clean(read(gzip.compress(parquet), "loans.parquet.gz"), loans)
    assert_clean(read(gzip.compress(loans.to_csv(sep="\t").encode()), "LOANS.TSV.GZ"), loans)


def test_a_name_is_not_a_pattern(read, loans, tmp_path):
    read(loans.head(100), "loans1.csv")
    assert_clean(read(loans, "loans[1].csv"), loans)
    with pytest.raises(ValueError, match="No such file"):
        read_cells(tmp_path / "*.csv", "approved")


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("customerID", np.arange(240) // 2 * 7, "an identifier"),
        ("case", np.arange(240)[::-1], "an identifier"),
        ("Account No.", np.arange(240) ** 2, "an identifier"),
        ("name", [f"Person {i}" for i in range(240)], "free text or an identifier"),
        ("opened", pd.date_range("2020", periods=240).strftime("%d.%m.%Y"), "dates"),
        ("branch", 7, "constant"),
        ("remarks", "", "empty"),
    ],
)
def test_columns_that_are_not_features_are_named(read, loans, name, values, why):
    table = read(loans.assign(**{name: values}))
    assert_clean(table, loans)
    assert table.notes == [f"Left out: {name!r} ({why})."]


def test_the_user_has_the_last_word_on_a_column(read, loans):
    table = read(loans.assign(day=range(240)), numeric=["Day"], categorical=["age"], ignore=["housing"])
    assert (table.numeric, table.categorical) == (["income", "day"], ["age"])


@pytest.mark.parametrize("cell", ["", "?", "NA", "n/a", "NaN"])
def test_a_missing_number_leaves_its_column_numeric(read, loans, cell):
    table = read(with_cell(loans, "income", cell))
    assert table.X.index[table.X["income"].isna()].tolist() == [3]
    assert "1 cell in 'income'" in table.notes[0]


@pytest.mark.parametrize("cell", ["about 5", "#DIV/0!", "inf", "1e200", "1,234.5"])
def test_a_bad_number_is_named(read, loans, cell):
    with pytest.raises(ValueError, match=f"'income' looks like numbers, but data row 3 has '{cell}'"):
        read(with_cell(loans, "income", cell))


@pytest.mark.parametrize("form", ["${}", "{} kg", "{}%", "EUR {}", "({})", "{},5", "1 0{}", "{}0,000.00"])
def test_dressed_numbers_never_become_categories(read, loans, form):
    with pytest.raises(ValueError, match="'age' looks like numbers"):
        read(loans.assign(age=loans["age"].map(form.format)))


def test_decimal_commas_on_request(read, loans):
    text = loans.to_csv(index=False, sep=";", decimal=",")
    assert_clean(read(text, decimal_comma=True), loans)
    with pytest.raises(ValueError, match="--decimal-comma"):
        read(text)
    with pytest.raises(ValueError, match="looks like numbers"):
        read(loans, decimal_comma=True)


def test_a_separator_can_be_named(loans, tmp_path):
    loans.to_csv(tmp_path / "loans.txt", sep=" ", index=False)
    assert_clean(make_table(read_cells(tmp_path / "loans.txt", "approved", " ")), loans)


def test_apostrophes_do_not_join_rows(read, loans):
    loans.loc[[3, 9], "housing"] = ["'tis", "parents'"]
    assert_clean(read(loans), loans)


BROKEN = {
    "is empty": lambda text: "",
    "0 rows with a label": lambda text: text.partition("\n")[0],
    "no column named 'approved'.*'income', 'age'": lambda text: text.replace("approved", "granted"),
    "reads as one column": lambda text: text.replace(",", " "),
    "Several columns are named 'age'": lambda text: text.replace("income", "age"),
    "row 241 has a cell under no column name": lambda text: text + "1,234.5,30,own,yes\n",
    "row 241 has fewer cells": lambda text: text + "30,own,yes\n",
    "'maybe' in only 1 row, first in data row 241": lambda text: text + "1,30,own,maybe\n",
    "1 distinct value": lambda text: text.replace(",no\n", ",yes\n"),
    "UTF-8": lambda text: text.replace("own", "château").encode("latin-1"),
    "cannot be read as a CSV": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize(("message", "change"), BROKEN.items(), ids=BROKEN)
def test_a_broken_table_gets_its_cause(read, loans, message, change):
    with pytest.raises(ValueError, match=message):
        read(change(loans.to_csv(index=False)))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_a_file_of_another_kind_is_refused(read, loans, name):
    with pytest.raises(ValueError, match=r"cannot be read|is not a CSV"):
        read(gzip.compress(loans.to_csv().encode())[:200], name)


@pytest.mark.parametrize(("limit", "size"), [("MOST_BYTES", 4000), ("MOST_COLUMNS", 3), ("MOST_CELLS", 900)])
def test_size_limits_apply_to_the_unpacked_table(read, loans, monkeypatch, limit, size):
    monkeypatch.setattr(reading, limit, size)
    with pytest.raises(ValueError, match="past the command's limit"):
        read(gzip.compress(loans.to_csv(index=False).encode()), "loans.csv.gz")


@pytest.mark.parametrize(
    ("name", "label", "separator"),
    [
        ("spambase", "spam", ","),
        ("german_credit", "credit_risk", ","),
        ("adult_test", "income", ","),
        ("magic_gamma", "class", ","),
        ("bank-full", "y", ";"),
        ("pendigits", "digit", ","),
    ],
)
def test_public_tables_read_as_pandas_reads_them(name, label, separator):
    X, y = data.table(name, label, sep=separator, na_values="?")
    table = make_table(read_cells(data.path(f"{name}.csv.gz"), label))
    assert list(table.X) == list(X)
    assert table.y.tolist() == y.astype(str).tolist()
    np.testing.assert_allclose(table.X[table.numeric], X.select_dtypes("number"))
    np.testing.assert_array_equal(table.X.isna(), X.isna())


def test_texts_are_not_a_table_of_features():
    with pytest.raises(ValueError, match=r"no numeric features.*'text' \(free text"):
        make_table(read_cells(data.path("sms_spam.csv.gz"), "label"))
