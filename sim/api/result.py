"""The result of a simulation, a check or a hunt: a JSON document, and its other forms."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel, TypeAdapter, ValidationError

from sim.api.export import SUFFIXES, export, file_of, stems
from sim.api.folder import save_files
from sim.api.kinds import KINDS, kind_of
from sim.base.errors import InputError, NoVerdict
from sim.base.files import read_json, write_atomically
from sim.core.check import Check
from sim.core.result import FORMAT
from sim.core.run import Run, Simulated
from sim.report import run_text, summary
from sim.report.markup import tag
from sim.scenario.fields import explain
from sim.scenario.repeat import Invocation

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

JOURNAL = "journal"  # beside result.json, until a sweep has finished
_NOT_IN_ROWS = (
    "spec", "parameters", "totals", "violations", "counterexamples", "properties",
    "claim_counterexamples", "statements",
)  # fmt: skip


class Result:
    """`data` is what --json prints. `str()` gives what the command prints without it."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        #: Of its kind's shape. Users index it as the JSON that it is.
        self.data = cast(dict[str, Any], data)
        self.kind = kind_of(data) or "simulation"
        self._invocation = Invocation.from_json(data.get("inputs", {}))

    @property
    def runs(self) -> list[Run]:
        """A simulation's: one per protocol and point of the sweep."""
        return list(self.data.get("runs", ()))

    @property
    def checks(self) -> list[Check]:
        """A check's or a hunt's: one per protocol and situation."""
        return list(self.data.get("checks", ()))

    @property
    def exit_status(self) -> int:
        """1 for a violation or a disagreement with a server, 3 for an unfinished check, else 0.

        Against a baseline, only a violation that it does not share counts.
        """
        return KINDS[self.kind].exit_status(self.data)

    def __str__(self) -> str:
        if self.kind == "simulation":  # with the paths as they were typed
            return str(run_text.Text(cast(Simulated, self.data), self._invocation))
        return KINDS[self.kind].text(self.data)

    def __repr__(self) -> str:
        return f"<Result of a {self.kind}: exit status {self.exit_status}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(Result(self.data)))

    def _repr_html_(self) -> str:
        # Notebooks are saved with their outputs, so both forms keep to portable paths.
        if self.kind != "simulation":
            return str(tag("pre", str(self)))
        return run_text.Text(
            cast(Simulated, self.data), Invocation.from_json(self.data.get("inputs", {}))
        ).html()

    def to_json(self) -> str:
        return json.dumps(self.data, indent=1)

    def to_html(self) -> str:
        """The report: one page that needs no other file and no network."""
        return KINDS[self.kind].page(self.data)

    def to_dataframe(self) -> pandas.DataFrame:
        """One row per run or check, with the columns of `to_csv`."""
        try:
            import pandas
        except ImportError:
            raise NoVerdict("to_dataframe needs pandas: pip install pandas") from None
        return pandas.DataFrame(self._rows())

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """One row per run or check. Returns the text, and also saves it if given a path."""
        rows = self._rows()
        columns = list(dict.fromkeys(key for row in rows for key in row))
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(key)) for key in columns] for row in rows)
        if path is not None:
            write_atomically(Path(path), text.getvalue())
        return text.getvalue()

    def plot(self, *measures: str, x: str | None = None, per: str | None = None) -> Figure:
        """A matplotlib figure with a panel for each measure, or for a check its verdicts.

        A measure is a key of `totals`, or a path such as "latency.commit.p99_ms" or
        "series.queue_pages". `x` is the swept key for the x axis. `per` is a measure to divide by.
        """
        from sim.report.charts import plot

        return plot(self.data, measures, x, per)

    def save(self, directory: str | PathLike[str]) -> Path | None:
        """Write result.json, result.csv and report.html, and each violation's trace.

        traces/ has the files for `replay`, and counterexamples/ their other forms. Another
        result that the directory held moves to a folder under earlier/, which is returned.
        """
        folder = Path(directory)
        files = {"result.json": self.to_json() + "\n", "result.csv": self.to_csv()}
        files |= KINDS[self.kind].files(self.data)
        try:
            files["report.html"] = self.to_html()
            for stem, trace in self._traces():
                files |= {file_of(stem, form): text for form, text in export(trace).items()}
        finally:  # a failure to draw must not cost the result of a long run
            earlier = save_files(folder, files, lambda: ["report.html", *_saved_traces(folder)])
        _forget_journal(folder / JOURNAL, self.runs)
        return earlier

    def _traces(self) -> Iterator[tuple[str, Any]]:
        return stems(KINDS[self.kind].traces(self.data))

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for each in KINDS[self.kind].entries(self.data):
            row = {"protocol": each["protocol"]} if "protocol" in each else {}
            for key, value in each.get("parameters", {}).items():
                row[key] = json.dumps(value) if isinstance(value, dict | list) else value
            row |= _flat(each.get("totals", {})) | _verdicts(each, "properties")
            if "violations" in each:
                row["violations"] = " ".join(v["property"] for v in each["violations"])
            rest = _flat({k: v for k, v in each.items() if k not in _NOT_IN_ROWS})
            rest |= _flat({"claims": _verdicts(each, "claims")})
            rows.append(row | {key: value for key, value in rest.items() if key not in row})
        return rows


def _verdicts(check: Mapping[str, Any], key: str) -> dict[str, str]:
    untested = check.get("untested", ())
    return {n: summary.UNTESTED if n in untested else v for n, v in check.get(key, {}).items()}


def _flat(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Single values under dotted names. Lists have no place in a row."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            flat[prefix + key] = value
    return flat


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and (
        cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if risky else cell


def _saved_traces(folder: Path) -> list[str]:
    """The traces of the result being replaced. Any other file there is the user's."""
    try:
        traces = load_result(folder / "result.json")._traces()
    except InputError:
        return []
    return [file_of(stem, form) for stem, _ in traces for form in SUFFIXES]


def _forget_journal(folder: Path, runs: list[Run]) -> None:
    """Only the entries of these runs: the others may be another sweep's."""
    files = list(folder.glob("*.json"))
    ours = {json.dumps({**run, "differences": None}) for run in runs if files}
    for file in files:
        with suppress(InputError, LookupError, TypeError):
            if json.dumps(read_json(file)["result"] | {"differences": None}) in ours:
                file.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def load_result(path: str | PathLike[str]) -> Result:
    """A result that --json printed or --out saved: the file, or its directory."""
    file = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    data = read_json(file)
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is int and version > FORMAT:
        cause = f"the result has format {version}, and this notifysim reads {FORMAT}; upgrade it"
        raise InputError(cause, str(file))
    if version != FORMAT or not (kind := kind_of(data)):
        raise InputError('not a result: it needs "format": 1, and "runs" or "checks"', str(file))
    try:
        TypeAdapter(KINDS[kind].shape).validate_python(data, strict=True)
    except ValidationError as failure:
        cause = explain(failure, BaseModel)[0].cause
        raise InputError(f"the result is damaged: {cause}", str(file)) from None
    result = Result(data)
    try:
        str(result)  # reaches into the traces and the optional fields
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"the result is damaged: {error}", str(file)) from None
    return result
