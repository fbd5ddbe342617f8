"""Records as CSV, and in the T4 results format that other tuners read and write."""

from __future__ import annotations

import csv
import io
import json
from typing import Any

from nv_autotune.reporting.wording import is_timed, parameters_of
from nv_autotune.store.records import Record
from nv_autotune.trial import Trial

_COLUMNS = ("id", "name", "backend", "device", "driver", "key", "status", "cost", "unit", "runs")
_INVALIDITY = {
    "wrong": "correctness",
    "failed": "runtime",
    "crashed": "runtime",
    "timeout": "timeout",
}


def to_csv(records: list[Record]) -> str:
    """One row for each trial, and one column for each parameter."""
    parameters = parameters_of(records)
    fixed = (*_COLUMNS, "best", "error")
    rows: list[list[Any]] = [[*fixed, *(f"config.{p}" if p in fixed else p for p in parameters)]]
    for record in records:
        device, best = record.device, record.best
        about = [record.id, record.name, device.backend, device.name, device.driver, record.key]
        for trial in record.trials:
            cost = [
                trial.cost if trial.ok else "",
                "s" if trial.samples else "",
                len(trial.samples),
            ]
            values = [trial.config.get(name, "") for name in parameters]
            rows.append([*about, trial.status, *cost, int(trial is best), trial.error, *values])
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and (
        cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r", "\n"))
    )
    return f"'{cell}" if is_formula else cell


def to_t4(record: Record) -> str:
    """One tuning, by version 1.0.0 of the results schema. Times are in milliseconds."""
    name, unit, scale = ("time", "ms", 1e3) if is_timed(record) else ("cost", "", 1)

    def result(trial: Trial) -> dict[str, Any]:
        value = trial.cost * scale if trial.ok else trial.error or trial.status
        return {
            "timestamp": record.created,
            "configuration": trial.config,
            "times": {"runtimes": [seconds * 1e3 for seconds in trial.samples]},
            "invalidity": _INVALIDITY.get(trial.status, "correct"),
            "correctness": int(trial.ok),
            "measurements": [{"name": name, "value": value, "unit": unit}],
            "objectives": [name],
        }

    metadata = {"timeunit": "milliseconds", "name": record.name, "device": str(record.device)}
    results = [result(trial) for trial in record.trials]
    return json.dumps(
        {"schema_version": "1.0.0", "metadata": metadata, "results": results}, indent=1
    )
