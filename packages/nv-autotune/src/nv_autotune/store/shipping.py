"""Tunings in a file that a library ships, and which earlier choice serves a call."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nv_autotune.errors import TuningError, warn
from nv_autotune.store.records import DAMAGE, VERSION, Malformed, Record, stored_records
from nv_autotune.trial import CANDIDATE


def to_shipped(records: Iterable[Record]) -> str:
    """The store's format, in a stable order and with a line for each trial, to suit a repository.

    The texts of errors are left out, since they quote the paths of the machine.
    """

    def order(record: Record) -> tuple[Any, ...]:
        device = dataclasses.astuple(record.device)
        return record.name, record.kind, len(record.key), record.key, device, record.variant

    def text(record: Record) -> str:
        fields = record.to_json()
        trials = [json.dumps(trial | {"error": None}) for trial in fields.pop("trials")]
        lines = ",".join(f"\n  {trial}" for trial in trials)
        return f'\n"{record.id}": {json.dumps(fields).removesuffix("}")}, "trials": [{lines}\n]}}'

    body = ",".join(map(text, sorted(records, key=order)))
    return f'{{"version": {VERSION}, "records": {{{body}\n}}}}\n'


def read_shipped(path: Path) -> list[Record]:
    """Every record of a file, or a `TuningError` that names the first bad one."""
    where = str(path)
    try:
        records = []
        for name, data in stored_records(path.read_bytes(), _without_repeats).items():
            title = data.get("name") if isinstance(data, dict) else None
            where = f"{path}, record {name}" + (f" ({title})" if title else "")
            records.append(record := Record.from_json(data, name))
            if record.kind == "choice" and not (record.best and CANDIDATE in record.best.config):
                raise Malformed("no trial has both a cost and a 'candidate'")
    except DAMAGE as error:
        raise TuningError(
            f"cannot read the tunings in {where}: {error}. Write the file again with "
            "`python -m nv_autotune export --format store`."
        ) from None
    return records


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge of two branches can leave a record twice, and JSON would keep the last in silence."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise Malformed(f"{name!r} is there twice")
        found[name] = value
    return found


def defaults_in(path: Path) -> list[Record]:
    """`read_shipped`, once for each state of the file. Its author starts without one."""
    try:
        status = path.stat()
        return _read_once(path, status.st_mtime_ns, status.st_size)
    except FileNotFoundError:
        warn(f"there are no tunings at {path}, which defaults= names.")
        return []
    except OSError as error:
        raise TuningError(f"cannot read the tunings in {path}: {error.strerror}.") from None


@functools.lru_cache(maxsize=64)
def _read_once(path: Path, *state: int) -> list[Record]:
    return read_shipped(path)


def serving(
    wanted: Record, records: Iterable[Record], model_of: Callable[[str], str], any_device: bool
) -> list[Record]:
    """The records of the same tuning, key and code, with those of the most alike device first."""

    def distance(record: Record) -> tuple[bool, ...]:
        here, there = wanted.device, record.device
        other_model = (here.backend, model_of(here.name)) != (there.backend, model_of(there.name))
        return other_model, here.backend != there.backend, here != there

    def subject(record: Record) -> tuple[str, ...]:
        return record.kind, record.name, record.key, record.variant

    alike = (r for r in records if subject(r) == subject(wanted) and r.best)
    valid = (record for record in alike if record.can_stand_for(wanted))
    newest_first = sorted(valid, key=lambda record: record.created, reverse=True)
    return sorted((r for r in newest_first if any_device or not distance(r)[0]), key=distance)
