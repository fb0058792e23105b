"""The three files of an audit, which replace earlier ones only when all are ready."""

import csv
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd

import bayes_alpha as ba
from bayes_alpha._util.files import replacing_file
from bayes_alpha.cli.auditing import Audit
from bayes_alpha.cli.columns import NUMBER
from bayes_alpha.cli.findings import Findings

NAMES = ("report.html", "perturbed.csv", "result.nc")


def prepare_folder(folder: Path, data: Path | None) -> None:
    """Find out before the long work whether the files can be written."""
    for path in (folder / name for name in NAMES):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Choose another --out.")
        if data is not None and path.exists() and path.samefile(data):
            raise ValueError(f"--out would overwrite the table itself, {path}. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(
            f"--out needs a folder to write in, and {folder} is not: {error.strerror}."
        ) from None


def write_outputs(findings: Findings, folder: Path) -> list[Path]:
    from bayes_alpha.cli.report import render  # loads Matplotlib

    paths = [folder / name for name in NAMES]
    with ExitStack() as stack:
        report, perturbed, result = (stack.enter_context(replacing_file(path)) for path in paths)
        _write_results(findings.audit, result)
        _perturbed(findings.audit).to_csv(perturbed, index=False, quoting=csv.QUOTE_NONNUMERIC)
        report.write_text(render(findings), encoding="utf-8")
    return paths


def _write_results(audit: Audit, path: Path) -> None:
    """The first path's result at the root, where `open_dataset` finds it, and the rest in groups."""
    (first, root), *others = audit.results.items()
    root.assign_attrs(path=first, seed=audit.settings.seed).to_netcdf(path, engine="h5netcdf")
    for name, dataset in [*others, *((f"backtest {name}", test) for name, test in audit.backtests.items())]:
        dataset.to_netcdf(path, mode="a", group=name.lower().replace(" ", "_"), engine="h5netcdf")


def _perturbed(audit: Audit) -> pd.DataFrame:
    """A line for each path, level and held-out row. An unreachable row keeps its line, without a point."""
    prefix, blocks = "audit_", []
    while any(name.startswith(prefix) for name in [*audit.X, *audit.table.unused]):
        prefix += "_"
    for path, result in audit.results.items():
        for alpha in audit.settings.alpha:
            about = {"row": audit.X.index, "path": path, "alpha": alpha, "decision": audit.decisions}
            about |= {
                name: result[name].sel(alpha=alpha).values for name in ("status", "distance", "probability")
            }
            ours = pd.DataFrame(about, audit.X.index).add_prefix(prefix)
            blocks.append(ours.join(audit.table.unused).join(ba.to_frame(result, alpha)))
    return pd.concat(blocks).map(_inert).rename(columns=_inert)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
