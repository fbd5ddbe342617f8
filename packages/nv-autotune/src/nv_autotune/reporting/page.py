"""The HTML report: one file, with no scripts and nothing to fetch."""

from __future__ import annotations

from xml.etree.ElementTree import Element, tostring

from nv_autotune.reporting import plots
from nv_autotune.reporting.plots import add
from nv_autotune.reporting.wording import config_text, is_timed, parameters_of, trial_cost
from nv_autotune.store.records import Record
from nv_autotune.trial import CANDIDATE

_MOST_FAILURES = 50
_STYLE = """
:root { color-scheme: light dark; --blue: #3b7dd8; --green: #1f9d63; --red: #d9534f }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em }
h2 { margin: 2em 0 0; padding-top: 1em; border-top: 1px solid #8886; overflow-wrap: anywhere }
h3, figcaption { margin: 1.2em 0 .4em; font-size: 1em; font-weight: 600 }
h3 small, .about { font-weight: 400; opacity: .7 }
p { margin: .3em 0; overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .25em 1em .25em 0 }
td { border-top: 1px solid #8884; white-space: pre-wrap; overflow-wrap: anywhere; min-width: 5em }
figure { margin: 0 }
figcaption { margin-top: .4em; font-weight: 400; text-align: center }
.effects { display: grid; grid-template-columns: repeat(auto-fill, minmax(340px, 1fr)); gap: 20px }
svg { width: 100%; font-size: 12px; fill: currentColor }
.end { text-anchor: end } .middle { text-anchor: middle }
.bar { fill: var(--blue); opacity: .55 } .best { fill: var(--green) }
.dot { fill: var(--blue); opacity: .45 } .bad { fill: var(--red); opacity: .6 }
.run { stroke: currentColor; opacity: .6 } .grid { stroke: #8884 }
.lead { fill: none; stroke: var(--green); stroke-width: 2 }
"""


def to_html(records: list[Record]) -> str:
    page = Element("html", lang="en")
    head, body = add(page, "head"), add(page, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", "Tuning report")
    add(head, "style", _STYLE)
    add(body, "h1", "Tuning report")
    table = _table(body, "Name", "Key", "Device", "Best", "Cost")
    for record in records:
        row, best = add(table, "tr"), record.best
        add(add(row, "td"), "a", record.name, href=f"#{record.id}")
        found = (config_text(best.config), trial_cost(best)) if best else ("", "")
        for text in (record.key, record.device.name, *found):
            add(row, "td", text)
    for record in records:
        _section(add(body, "section", id=record.id), record)
    return "<!doctype html>\n" + tostring(page, encoding="unicode", method="html") + "\n"


def _section(section: Element, record: Record) -> None:
    add(section, "h2", record.name)
    about = (record.key, str(record.device), f"{len(record.trials)} tried", record.created)
    add(section, "p", " · ".join(filter(None, about)), kind="about")
    if best := record.best:
        timed = is_timed(record)
        add(section, "p", f"Best: {config_text(best.config)}, at {trial_cost(best)}")
        note = "median, with a tick for each run" if timed else "lower is better"
        _heading(section, "Timings" if timed else "Costs", note)
        plots.timings(section, record.trials, best)
        if record.kind != "choice":
            _heading(section, "Progress", "each trial in turn and the best so far; failures in red")
            plots.progress(section, record.trials, timed)
        if record.kind != "choice" or parameters_of([record]) != [CANDIDATE]:
            _effects(section, record, timed)
    if failures := [trial for trial in record.trials if not trial.ok]:
        shown = failures[:_MOST_FAILURES]
        _heading(section, "Dropped", f"{len(shown)} of {len(failures)} shown")
        table = _table(section, "Configuration", "Status", "Cause")
        for trial in shown:
            row = add(table, "tr")
            for text in (config_text(trial.config), trial.status, trial.error):
                add(row, "td", text)


def _effects(section: Element, record: Record, timed: bool) -> None:
    _heading(section, "Effect of each parameter", "the line joins the best trial at each value")
    grid = add(section, "div", kind="effects")
    for parameter in parameters_of([record]):
        if len({str(trial.config.get(parameter)) for trial in record.trials}) > 1:
            figure = add(grid, "figure")
            plots.effect(figure, record.trials, parameter, timed)
            add(figure, "figcaption", parameter)


def _heading(parent: Element, title: str, note: str) -> None:
    add(add(parent, "h3", f"{title} "), "small", note)


def _table(parent: Element, *columns: str) -> Element:
    table = add(parent, "table")
    header = add(table, "tr")
    for column in columns:
        add(header, "th", column)
    return table
