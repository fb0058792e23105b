"""A file as a grid of text under its header."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
from sklearn.datasets import load_breast_cancer

from bayes_alpha._util.arguments import listing
from bayes_alpha.cli.text import matching, printable

MOST_BYTES, MOST_COLUMNS, MOST_CELLS = 100_000_000, 1000, 10_000_000
LONGEST_LINE = 100_000
HEADER_WITHIN = 30  # rows from the top

# Every cell is read as text, and lines of any length are kept, so that only the separator is guessed.
# No cell matches `nullstr`, which leaves NULL to mean that a line ended early.
CSV = f"""read_csv($1, header = false, all_varchar = true, null_padding = true, nullstr = chr(1),
    quote = '"', escape = '"', comment = '', sample_size = -1, parallel = false, hive_partitioning = false,
    max_line_size = {LONGEST_LINE}{{}})"""
PARQUET = "read_parquet($1, hive_partitioning = false)"
ASIDES = ("Original Line", "The search space", "Possible")
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True, eq=False)
class Cells:
    """A table's text, with rows numbered from 1 under the header, and the name of its label column."""

    source: str
    text: pd.DataFrame
    label: str


def example_cells() -> Cells:
    """The ten mean measurements of scikit-learn's breast cancer data.

    With all thirty columns the classes are nearly separated, and the closed form is not sound.
    """
    data = load_breast_cancer(as_frame=True)
    frame = data.data.filter(like="mean ").rename(columns=lambda name: name.removeprefix("mean "))
    text = frame.assign(diagnosis=data.target_names[data.target]).astype(str).set_axis(frame.index + 1)
    return Cells("scikit-learn's breast cancer data", text, "diagnosis")


def read_cells(path: Path, label: str, separator: str | None = None) -> Cells:
    """Read a CSV, TSV or Parquet file. Its header is the fullest row near the top that names the label."""
    grid = _grid(path, separator).apply(_printable_column)
    grid = grid[grid.fillna("").ne("").any(axis=1)]
    if grid.empty:
        raise ValueError(f"{path} is empty.")
    top = grid.head(HEADER_WITHIN).fillna("").to_numpy().tolist()
    filled = [[cell for cell in row if cell] for row in top]
    # Details above a table may name the label too, but in fewer cells.
    places = sorted(range(len(top)), key=lambda place: -len(filled[place]))
    for place in places:
        if len(filled[place]) > 1 and (found := matching(label, filled[place])):
            return Cells(printable(path.name), _under_header(grid.iloc[place:]), found)
    widest = [cell[:80] for cell in filled[places[0]]]
    fault = "reads as one column" if len(widest) == 1 else f"has no column named {label!r}"
    raise ValueError(
        f"{path} {fault}. Its header seems to be {listing(widest, 60)}. If the cells are split wrongly, "
        "look for a quote that is never closed, or name the --separator."
    )


def _grid(path: Path, separator: str | None) -> pd.DataFrame:
    """Every row of the file as text, the header included."""
    name = path.name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    if kind in (".xlsx", ".xls", ".ods", ".zip", ".json"):
        raise ValueError(f"{path} is not a CSV, TSV or Parquet file. Save the table as one of these.")
    is_parquet = kind in (".parquet", ".pq")
    given = [separator] if separator and not is_parquet else []
    source = PARQUET if is_parquet else CSV.format(", delim = $2" if given else "")
    # DuckDB gets a copy under a name of ours, so that it never takes the user's for a pattern or an address.
    with TemporaryDirectory() as folder, duckdb.connect(config={**OFFLINE, "temp_directory": folder}) as db:
        copy = Path(folder, "table")
        content = _content(path, gzipped=name.endswith(".gz"))
        copy.write_bytes(content if is_parquet else content.replace(b"\r\n", b"\n"))  # it refuses a mixture
        try:
            found = db.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {source}", [str(copy), *given])
            names = [column[0] for column in found.description]
            if len(names) > MOST_COLUMNS:
                raise _too_large(path, f"{MOST_COLUMNS:,} columns")
            rows = found.fetchmany(MOST_CELLS // len(names) + 1)
        except (duckdb.Error, UnicodeDecodeError) as error:
            # Its first lines name the cause; the rest quotes the file, or advises on SQL.
            lines = str(error).replace(str(copy), path.name).split("\n\n")[0].splitlines()[:3]
            reason = ". ".join(line.rstrip(". ") for line in lines if not line.startswith(ASIDES))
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
    """The rows below the first, under its names. A ragged line would put cells in the wrong columns."""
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
