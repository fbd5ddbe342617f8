"""List, show, clear, export and import stored tunings, and make a report of them."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from nv_autotune.errors import TuningError
from nv_autotune.reporting.exports import to_csv, to_t4
from nv_autotune.reporting.page import to_html
from nv_autotune.reporting.wording import as_shown, config_text, trial_cost
from nv_autotune.settings import cache_folder
from nv_autotune.store.folder import Store
from nv_autotune.store.records import Record, TooNew
from nv_autotune.store.shipping import read_shipped, to_shipped

_SHORT_ID = 8


class _Refusal(Exception):
    """The command cannot be carried out, for a reason that the user can mend."""


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    path = options.store or cache_folder()
    is_file = path.is_file() or (path.suffix == ".json" and not path.exists())
    store = Store(path.parent, path.name) if is_file else Store(path)
    try:
        if options.run is _import:
            _import(options, store)
            return 0
        if options.store and not path.exists():
            raise _Refusal(f"{path} does not exist")
        records, problems = store.records()
        for problem in problems:
            print(f"cannot read {problem}", file=sys.stderr)
        options.run(options, store, _selected(records, options.names))
    except BrokenPipeError:  # Such as under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (_Refusal, TuningError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 1 if problems else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m nv_autotune", description=__doc__)
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "names", nargs="*", metavar="NAME", help="a tuning's name or id (default: all)"
    )
    where = argparse.ArgumentParser(add_help=False)
    where.add_argument("--store", type=Path, help="a folder or file (default: the cache folder)")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {}
    for run in (_list, _show, _clear, _export, _report):
        name = run.__name__.lstrip("_")
        parsers[name] = commands.add_parser(name, parents=[common, where], help=run.__doc__)
        parsers[name].set_defaults(run=run)
    merging = commands.add_parser("import", parents=[where], help=_import.__doc__)
    merging.add_argument("files", nargs="+", type=Path, metavar="FILE")
    merging.set_defaults(run=_import)
    parsers["clear"].add_argument("--all", action="store_true", help="clear every tuning")
    parsers["export"].add_argument(
        "--format", choices=("csv", "t4", "store"), help="default: by the suffix"
    )
    parsers["export"].add_argument("-o", "--output", type=Path, help="default: standard output")
    parsers["report"].add_argument("-o", "--output", type=Path, default=Path("tuning-report.html"))
    return parser


def _selected(records: list[Record], names: list[str]) -> list[Record]:
    def matches(record: Record, name: str) -> bool:
        by_id = len(name) >= _SHORT_ID and record.id.startswith(name)
        return by_id or f".{record.name}".endswith(f".{name}")

    for name in names:
        if not any(matches(record, name) for record in records):
            raise _Refusal(f"no stored tuning is called {name!r}; `list` shows those that are")
    chosen = (r for r in records if not names or any(matches(r, name) for name in names))
    return sorted(chosen, key=lambda record: (record.name, record.created))


def _list(options: argparse.Namespace, store: Store, records: list[Record]) -> None:
    """one line for each tuning"""
    rows = [("id", "name", "key", "device", "tried", "best", "cost")]
    for record in map(as_shown, records):
        best = (
            (config_text(record.best.config), trial_cost(record.best)) if record.best else ("", "")
        )
        about = record.id[:_SHORT_ID], record.name, record.key, record.device.name
        rows.append((*about, str(len(record.trials)), *best))
    _print_table(rows if records else [(f"No tunings are stored in {store.file.parent}.",)])


def _show(options: argparse.Namespace, store: Store, records: list[Record]) -> None:
    """every trial, cheapest first"""
    for record in map(as_shown, records):
        about = ("name", record.name), ("id", record.id), ("key", record.key)
        _print_table([*about, ("device", str(record.device)), ("created", record.created)])
        rows, best = [("", "configuration", "cost", "runs", "status")], record.best
        for trial in sorted(record.trials, key=lambda trial: trial.cost):
            status = f"{trial.status}: {trial.error}" if trial.error else trial.status
            measured = trial_cost(trial), str(len(trial.samples) or "")
            rows.append(("*" * (trial is best), config_text(trial.config), *measured, status))
        _print_table(rows)
        print()


def _clear(options: argparse.Namespace, store: Store, records: list[Record]) -> None:
    """forget tunings, so that they are made again"""
    if not options.names and not options.all:
        raise _Refusal("name the tunings to clear, or say --all")
    if records:
        store.remove(records)
    print(f"Cleared {len(records)} of the tunings in {store.file.parent}.")


def _export(options: argparse.Namespace, store: Store, records: list[Record]) -> None:
    """write the trials as CSV, as a store to ship, or those of one tuning in the T4 format"""
    is_json = options.output and options.output.suffix.lower() == ".json"
    if options.format == "store":
        if not records:  # The file that it would replace may hold the only copy.
            raise _Refusal(f"no tunings are stored in {store.file.parent}")
        text = to_shipped(records)
    elif (options.format or ("t4" if is_json else "csv")) == "csv":
        text = to_csv(list(map(as_shown, records)))
    elif len(records) == 1:
        text = to_t4(as_shown(records[0])) + "\n"
    else:
        raise _Refusal(f"a T4 file holds one tuning, not {len(records)}: give an id from `list`")
    _write(text, options.output, store)


def _import(options: argparse.Namespace, store: Store) -> None:
    """merge files that `export --format store` wrote into the store: all of them, or nothing"""
    records = {record.id: record for file in options.files for record in read_shipped(file)}
    try:
        store.merge(records.values())
    except TooNew as error:
        raise _Refusal(f"the store in {store.file.parent} {error}") from None
    print(f"Imported {len(records)} tunings into {store.file.parent}.")


def _report(options: argparse.Namespace, store: Store, records: list[Record]) -> None:
    """make an HTML page with plots"""
    if not records:
        raise _Refusal(f"no tunings are stored in {store.file.parent}")
    _write(to_html(list(map(as_shown, records))), options.output, store)
    print(f"Wrote {options.output}")


def _write(text: str, output: Path | None, store: Store) -> None:
    data = text.encode(errors="replace")
    if output is None:
        sys.stdout.buffer.write(data)
    elif output.resolve() == store.file.resolve():
        raise _Refusal(f"{output} is the store itself: choose another file")
    else:
        output.write_bytes(data)


def _print_table(rows: Sequence[tuple[str, ...]]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    # A stored name must not steer the terminal.
    cells = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        print(line.encode(encoding, "replace").decode(encoding))
