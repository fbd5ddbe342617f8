"""One tuning as it is stored, to and from JSON. docs/tuning-store.md describes the format."""

from __future__ import annotations

import datetime
import json
import math
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from nv_autotune.backends.protocol import Identity
from nv_autotune.store.spelling import digest, jsonable
from nv_autotune.trial import CANDIDATE, Status, Trial, cheapest

VERSION = 1
Kind = Literal["choice", "search", "kernel"]
#: What reading a damaged file raises.
DAMAGE = (ValueError, RecursionError, OverflowError)


class Malformed(ValueError):
    """Stored text is not in the format."""


class TooNew(ValueError):
    """A later release wrote the file, so this one must leave it alone."""


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@dataclass
class Record:
    kind: Kind
    name: str
    device: Identity
    key: str
    #: The digest of the candidates' code; the record holds only while that is the same.
    code: str
    #: Tells apart tunings of one name and key that exist side by side.
    variant: str = ""
    created: str = field(default_factory=_now)
    trials: list[Trial] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str:
        device = self.device.backend, self.device.name, self.device.driver
        return digest(self.kind, self.name, *device, self.key, self.variant)

    @property
    def best(self) -> Trial | None:
        # Those that were timed again, side by side, decide among themselves.
        finalists = [trial for trial in self.trials if trial.status == "retimed"]
        if self.kind == "kernel" and finalists:
            most = max(len(trial.samples) for trial in finalists)
            return cheapest(trial for trial in finalists if len(trial.samples) == most)
        return cheapest(self.trials)

    @property
    def winner(self) -> Any:
        """In a choice, the name of the best candidate as the store has it."""
        return jsonable(self.best.config.get(CANDIDATE)) if self.best else None

    @property
    def tried(self) -> set[Any]:
        return {jsonable(trial.config.get(CANDIDATE)) for trial in self.trials}

    def note_checks(self, **counts: int) -> None:
        """Notes how many arrays each option, such as ``restore``, gives to be compared."""
        self.extra["checks"] = counts

    def can_stand_for(self, wanted: Record) -> bool:
        """Whether it has the same code, and was checked on as many arrays as far as it says."""
        done, asked = self.extra.get("checks"), wanted.extra.get("checks", {})
        counts = done.items() if isinstance(done, dict) else ()
        fewer = any(isinstance(n, int) and n < asked.get(option, 0) for option, n in counts)
        return self.code == wanted.code and not fewer

    def to_json(self) -> dict[str, Any]:
        device = self.device
        return {
            "kind": self.kind,
            "name": self.name,
            "device": {"backend": device.backend, "name": device.name, "driver": device.driver},
            "key": self.key,
            "variant": self.variant,
            "code": self.code,
            "created": self.created,
            "trials": [trial_to_json(trial) for trial in self.trials],
            "extra": self.extra,
        }

    @classmethod
    def from_json(cls, data: Any, id: str) -> Record:
        texts = {k: _field(data, k, str) for k in ("name", "key", "code", "variant", "created")}
        device = _field(data, "device", dict)
        record = cls(
            kind=_one_of(data, "kind", Kind),
            device=Identity(*(_field(device, k, str) for k in ("backend", "name", "driver"))),
            trials=[trial_from_json(trial) for trial in _field(data, "trials", list)],
            extra=_field(data, "extra", dict),
            **texts,
        )
        if record.id != id:
            raise Malformed("its name, key or device is not what its id was made from")
        return record


def check_version(data: Any) -> None:
    version = _field(data, "version", int | float)
    if version > VERSION:
        raise TooNew(f"has format version {version}, and this release knows only {VERSION}")


def stored_records(content: bytes, as_dict: Callable[..., Any] | None = None) -> dict[str, Any]:
    """The records of a file by their ids, each still as JSON."""
    data = json.loads(content, object_pairs_hook=as_dict)
    check_version(data)
    return _field(data, "records", dict)


def stored_config(config: dict[str, Any]) -> dict[str, Any]:
    return {name: jsonable(value) for name, value in config.items()}


def trial_to_json(trial: Trial) -> dict[str, Any]:
    return {
        "config": stored_config(trial.config),
        "status": trial.status,
        "cost": trial.cost if trial.ok else None,
        "samples": list(trial.samples),
        "error": trial.error,
    }


def trial_from_json(data: Any) -> Trial:
    cost, samples = _field(data, "cost", int | float | None), _field(data, "samples", list)
    if not all(isinstance(seconds, int | float) for seconds in samples):
        raise Malformed("'samples' holds something that is not a number")
    trial = Trial(
        _field(data, "config", dict),
        math.inf if cost is None else float(cost),
        _one_of(data, "status", Status),
        _field(data, "error", str | None),
        tuple(map(float, samples)),
    )
    if trial.ok != (trial.status in ("ok", "pruned", "retimed")):
        raise Malformed(f"'cost' is {cost}, though 'status' is {trial.status!r}")
    return trial


def _field(data: Any, name: str, kind: Any) -> Any:
    if not isinstance(data, dict) or not isinstance(data.get(name), kind):
        raise Malformed(f"{name!r} is missing or of the wrong type")
    return data.get(name)


def _one_of(data: Any, name: str, literal: Any) -> Any:
    if (value := _field(data, name, str)) not in typing.get_args(literal):
        raise Malformed(f"{name!r} is {value!r}, which is not known")
    return value
