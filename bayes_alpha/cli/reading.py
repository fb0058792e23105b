"""A file as a grid of text under its header."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
from sklearn.datasets import load_diabetes

from bayes_alpha.cli.text import matching, printable
from bayes_alpha.tables.rows import listing

MOST_BYTES, MOST_COLUMNS, MOST_CELLS = 100_000_000, 1000, 10_000_000
LONGEST_LINE = 100_000
HEADER_WITHIN = 30  # rows from the top

# Every cell is read as text and no line is skipped, so that nothing is guessed but the separator and the quotes.
# No cell matches `nullstr`, which leaves NULL to mean that a line ended early.
CSV = f"""FROM read_csv($1, header = false, skip = 0, comment = '', all_varchar = true, null_padding = true,
    nullstr = chr(1), sample_size = -1, parallel = false, strict_mode = false, hive_partitioning = false,
    max_line_size = {LONGEST_LINE})"""
PARQUET = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet($1, hive_partitioning = false)"
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True, eq=False)
class Cells:
    """A table's text, with rows numbered from 1 under the header, and the name of its label column."""

    source: str
    text: pd.DataFrame
    label: str


def example_cells() -> Cells:
    """scikit-learn's diabetes data. The decision is whether the disease progressed more than the median."""
    frame, progress = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    names = ["age", "sex", "bmi", "blood_pressure", "cholesterol", "ldl", "hdl", "cholesterol_to_hdl"]
    frame.columns = [*names, "log_triglycerides", "glucose"]
    frame["sex"] = frame["sex"].map({1: "group A", 2: "group B"})  # the source does not say which is which
    frame["progression"] = (progress > progress.median()).map({True: "fast", False: "slow"})
    return Cells("scikit-learn's diabetes data", frame.astype(str).set_axis(frame.index + 1), "progression")


def read_cells(path: Path, label: str) -> Cells:
    """Read a CSV, TSV or Parquet file. Its header is the first row that names the label."""
    grid = _grid(path).apply(_printable_column)
    grid = grid[grid.fillna("").ne("").any(axis=1)]
    if grid.empty:
        raise ValueError(f"{path} is empty.")
    top = grid.head(HEADER_WITHIN).fillna("").to_numpy().tolist()
    for place, row in enumerate(top):
        if sum(map(bool, row)) > 1 and (found := matching(label, row)):
            return Cells(printable(path.name), _under_header(grid.iloc[place:]), found)
    widest = [cell for cell in max(top, key=lambda row: sum(map(bool, row))) if cell]
    if len(widest) == 1:
        raise ValueError(
            f"{path} reads as one column, {widest[0][:80]!r}. It needs a label and features, separated "
            "throughout by commas, semicolons, tabs or bars."
        )
    raise ValueError(f"{path} has no column named {label!r}. Its header seems to be {listing(widest, 60)}.")


def _grid(path: Path) -> pd.DataFrame:
    """Every row of the file as text, the header included."""
    name = path.name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    if kind in (".xlsx", ".xls", ".ods", ".zip", ".json"):
        raise ValueError(f"{path} is not a CSV, TSV or Parquet file. Save the table as one of these.")
    is_parquet = kind in (".parquet", ".pq")
    # DuckDB gets a copy under a name of ours, so that it never takes the user's for a pattern or an address.
    with TemporaryDirectory() as folder, duckdb.connect(config={**OFFLINE, "temp_directory": folder}) as db:
        copy = Path(folder, "table")
        copy.write_bytes(_content(path, gzipped=name.endswith(".gz")))
        try:
            found = db.execute(PARQUET if is_parquet else CSV, [str(copy)])
            names = [column[0] for column in found.description]
            if len(names) > MOST_COLUMNS:
                raise _too_large(path, f"{MOST_COLUMNS:,} columns")
            rows = found.fetchmany(MOST_CELLS // len(names) + 1)
        except (duckdb.Error, UnicodeDecodeError) as error:
            reason = str(error).replace(str(copy), path.name).partition("\nThe search space")[0]
            reason = " ".join(line[:200] for line in reason.partition("Possible")[0].splitlines()[:4])
            expected = "Parquet" if is_parquet else "a CSV or TSV file in UTF-8"
            raise ValueError(f"{path} cannot be read as {expected}. {reason}") from None
    if len(rows) * len(names) > MOST_CELLS:
        raise _too_large(path, f"{MOST_CELLS:,} cells")
    grid = pd.DataFrame([names, *rows] if is_parquet else rows, dtype=object)
    return grid.fillna("") if is_parquet else grid


def _content(path: Path, *, gzipped: bool) -> bytes:
    try:
        with gzip.open(path) if gzipped else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > MOST_BYTES:
        raise _too_large(path, f"{MOST_BYTES / 1e6:g} MB, unpacked")
    return content


def _too_large(path: Path, limit: str) -> ValueError:
    return ValueError(
        f"{path} is past the command's limit of {limit}. Audit a part of it, or use the library."
    )


def _printable_column(column: pd.Series) -> pd.Series:
    return column.map({cell: printable(cell) for cell in column.dropna().unique()}).astype(object)


def _under_header(grid: pd.DataFrame) -> pd.DataFrame:
    """The rows below the first, under its names. A line of another length would put cells in wrong columns."""
    names = pd.Index(grid.iloc[0].fillna(""))
    body = grid.iloc[1:].set_axis(names, axis=1).set_axis(pd.RangeIndex(1, len(grid)))
    named = names != ""
    if len(twice := names[named & names.duplicated()].unique()):
        raise ValueError(f"Several columns are named {listing(twice)}. Give each its own name.")
    # The first column may go without a name, as a saved index does.
    stray = body.iloc[:, 1:].loc[:, ~named[1:]].fillna("").ne("").any(axis=1)
    if stray.any():
        raise ValueError(
            f"Data row {stray.idxmax()} has a cell under no column name. Name that column in the header, or "
            "put quotes around any cell that holds the separator."
        )
    body = body.loc[:, named]
    short = body.isna().any(axis=1) & body.fillna("").ne("").sum(axis=1).gt(1)
    if short.any():
        raise ValueError(f"Data row {short.idxmax()} has fewer cells than the header. Complete or remove it.")
    return body.fillna("")
