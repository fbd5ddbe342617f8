"""Costs and configurations as short text."""

from __future__ import annotations

import dataclasses
from typing import Any

from nv_autotune.store.records import Record
from nv_autotune.trial import CANDIDATE, Trial


def is_timed(record: Record) -> bool:
    """Whether the costs are seconds. Those that an objective returns have a unit of their own."""
    return any(trial.samples for trial in record.trials)


def cost_text(cost: float, timed: bool) -> str:
    if timed:
        scale, unit = (1, "s") if cost >= 1 else (1e3, "ms") if cost >= 1e-3 else (1e6, "µs")
        return f"{cost * scale:.4g} {unit}"
    return f"{cost:.4g}"


def trial_cost(trial: Trial) -> str:
    return cost_text(trial.cost, bool(trial.samples)) if trial.ok else ""


def as_shown(record: Record) -> Record:
    """A choice among named tuples is shown by their fields alone."""

    def shown(trial: Trial) -> Trial:
        fields = {name: value for name, value in trial.config.items() if name != CANDIDATE}
        return dataclasses.replace(trial, config=fields or trial.config)

    if record.kind != "choice":
        return record
    return dataclasses.replace(record, trials=list(map(shown, record.trials)))


def config_text(config: dict[str, Any]) -> str:
    if list(config) == [CANDIDATE]:
        return str(config[CANDIDATE])
    return ", ".join(f"{name}={value}" for name, value in config.items())


def parameters_of(records: list[Record]) -> list[str]:
    return list({name: None for r in records for trial in r.trials for name in trial.config})
