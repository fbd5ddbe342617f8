"""The store: ``autotune.json``, and a journal beside it for each named search.

Readers take no lock, since a file is only ever replaced whole or appended to. Trouble with the
store never stops a tuning: it warns, and the result lives as long as the process.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from nv_autotune.errors import warn
from nv_autotune.settings import cache_folder, keeps_files
from nv_autotune.store.locking import locked
from nv_autotune.store.records import (
    DAMAGE,
    VERSION,
    Record,
    TooNew,
    check_version,
    stored_records,
    trial_from_json,
    trial_to_json,
)
from nv_autotune.store.spelling import spell
from nv_autotune.trial import Trial

#: How long a writer waits for readers to close a file.
_PATIENCE = 2.0 if os.name == "nt" else 0.0


def open_store(folder: Path | None = None) -> Store | None:
    """The store, unless the user has turned it off."""
    if not keeps_files():
        return None
    return Store(folder or cache_folder())


class Store:
    def __init__(self, folder: Path, name: str = "autotune.json") -> None:
        self.file = folder / name
        self._journals = folder / "autotune-searches"
        self._lock = folder / "autotune.lock"

    def load(self, wanted: Record, former_code: str | None = None) -> Record | None:
        """The stored record with the id of `wanted`, if it can stand for that.

        One that an earlier release stored under `former_code` is brought up to date.
        """
        try:
            if wanted.kind == "search":
                found = _read_journal(self._journal(wanted))
            else:
                found = Record.from_json(self._read().get(wanted.id), wanted.id)
        except (OSError, *DAMAGE):
            return None  # Whatever is wrong with the file is reported when it is written.
        if found.code == former_code != wanted.code:
            found.code = wanted.code
            self.save(found)
        return found if found.can_stand_for(wanted) else None

    def choices(self, name: str) -> list[Record]:
        """What can be read of one tuned function's records, for all keys and devices."""
        found = []
        with contextlib.suppress(OSError, *DAMAGE):
            for id, data in self._read().items():
                with contextlib.suppress(AttributeError, *DAMAGE):
                    found += [Record.from_json(data, id)] if data.get("name") == name else []
        return found

    def searches(self, name: str) -> list[Record]:
        """What can be read of the searches with one name, the latest first."""
        found = []
        for path in self._journals.glob("*.jsonl"):
            with contextlib.suppress(OSError, AttributeError, *DAMAGE):
                with path.open("rb") as journal:
                    is_wanted = json.loads(journal.readline()).get("name") == name
                found += [_read_journal(path)] if is_wanted else []
        return sorted(found, key=lambda record: (record.created, record.id), reverse=True)

    def save(self, record: Record) -> None:
        """Stores `record` in place of the one with its id."""
        with self._tolerating():
            self.merge([record])

    def merge(self, records: Collection[Record]) -> None:
        """Stores all of `records` in place of those with their ids, or raises and stores none."""
        with locked(self._lock):
            texts = {}
            for record in (record for record in records if record.kind == "search"):
                path = self._journal(record)
                _read_or_set_aside(path, functools.partial(_read_journal, path))
                head: dict[str, Any] = {"version": VERSION, **record.to_json()}
                lines: list[Any] = [head | {"trials": []}, *head["trials"]]
                texts[path] = "".join(json.dumps(line) + "\n" for line in lines)
            if others := {r.id: r.to_json() for r in records if r.kind != "search"}:
                stored = _read_or_set_aside(self.file, self._read) or {}
                texts[self.file] = _text(stored | others)
            _replace(texts)

    def append(self, search: Record, trial: Trial) -> None:
        """Adds a trial to a search that was saved, or replaces the one with its configuration."""
        line = json.dumps(trial_to_json(trial)).encode() + b"\n"
        with self._tolerating(), locked(self._lock), self._journal(search).open("r+b") as journal:
            if json.loads(journal.readline()).get("code") != search.code:
                raise OSError("a search of the same name with other code has taken its place")
            journal.seek(-1, os.SEEK_END)
            torn = journal.read(1) != b"\n"
            journal.write(b"\n" * torn + line)

    def records(self) -> tuple[list[Record], list[str]]:
        """All that can be read, and what is wrong with the rest."""
        found: list[Record] = []
        problems: list[str] = []

        @contextlib.contextmanager
        def noting(where: object) -> Iterator[None]:
            try:
                yield
            except (OSError, *DAMAGE) as error:
                problems.append(f"{where}: {error}")

        with noting(self.file):
            for name, data in self._read().items():
                with noting(f"{self.file}, record {name}"):
                    found.append(Record.from_json(data, name))
        for path in sorted(self._journals.glob("*.jsonl")):
            with noting(path):
                found.append(_read_journal(path))
        return found, problems

    def remove(self, records: Collection[Record]) -> None:
        with locked(self._lock):
            for record in records:
                self._journal(record).unlink(missing_ok=True)
            if ids := {record.id for record in records if record.kind != "search"}:
                kept = {k: v for k, v in self._read().items() if k not in ids}
                _replace({self.file: _text(kept)})

    def _journal(self, search: Record) -> Path:
        return self._journals / f"{search.id}.jsonl"

    def _read(self) -> dict[str, Any]:
        try:
            return stored_records(self.file.read_bytes())
        except FileNotFoundError:
            return {}

    @contextlib.contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except TooNew as error:
            warn(f"the store in {self.file.parent} {error}, so this result is not kept. Upgrade.")
        except (OSError, *DAMAGE) as error:
            cause = getattr(error, "strerror", None) or error
            warn(
                f"cannot keep tuning results in {self.file.parent} ({cause}). Set "
                "NUMBA_VULKAN_CACHE_DIR to another folder, or NUMBA_VULKAN_CACHE=0."
            )


def _read_journal(path: Path) -> Record:
    content = path.read_bytes()
    head, *lines = content.decode(json.detect_encoding(content), "replace").strip().split("\n")
    data = json.loads(head)
    check_version(data)
    record = Record.from_json(data, path.stem)
    trials = {}
    for line in lines:
        with contextlib.suppress(*DAMAGE):  # A line that a dying process left unfinished.
            trial = trial_from_json(json.loads(line))
            trials[spell(trial.config)] = trial
    record.trials = list(trials.values())
    return record


def _read_or_set_aside(path: Path, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except FileNotFoundError:
        return None
    except TooNew:
        raise
    except DAMAGE as error:
        aside = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
        path.rename(aside)
        warn(f"{path} is damaged ({error}); it has been set aside as {aside.name}.")
        return None


def _text(records: dict[str, Any]) -> str:
    lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in records.items())
    return f'{{"version": {VERSION}, "records": {{\n{lines}\n}}}}\n'


def _replace(texts: dict[Path, str]) -> None:
    """No file is replaced before all have been written."""
    partial = {path: path.with_name(f"{path.name}.partial") for path in texts}
    try:
        for path, text in texts.items():
            path.parent.mkdir(exist_ok=True)
            with partial[path].open("w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        for path in texts:
            _move(partial[path], path)
    finally:
        for path in partial.values():
            path.unlink(missing_ok=True)


def _move(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while another process reads it."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.01)
    source.replace(target)
