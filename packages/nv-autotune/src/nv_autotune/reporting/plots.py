"""The report's plots, as SVG elements. The XML writer keeps every name as text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from nv_autotune.reporting.wording import config_text, cost_text, trial_cost
from nv_autotune.trial import Trial

_MOST_BARS, _MOST_DOTS, _MOST_LABELS = 15, 1500, 8
_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 220, 70, 14, 10, 28


def add(parent: Element, tag: str, text: str | None = None, /, **attributes: Any) -> Element:
    """A child element. ``kind`` stands for the attribute ``class``."""
    written = {
        "class" if name == "kind" else name: f"{value:.1f}"
        if isinstance(value, float)
        else str(value)
        for name, value in attributes.items()
    }
    child = SubElement(parent, tag, written)
    child.text = text
    return child


def timings(parent: Element, trials: Sequence[Trial], best: Trial) -> None:
    """A bar for each of the cheapest trials, and on it a tick for each run."""
    shown = sorted((t for t in trials if t.ok), key=lambda t: (t is not best, t.cost))[:_MOST_BARS]
    labels = [_shortened(config_text(trial.config), 72) for trial in shown]
    left = 20 + 6.4 * max(map(len, labels))
    low, high = min(0, *(t.cost for t in shown)), max(0, *(t.cost for t in shown))
    scale = (860 - left) / (1.1 * (high - low) or 1)
    plot = _svg(parent, 960, 22 * len(shown), "The cheapest configurations")
    for row, (trial, label) in enumerate(zip(shown, labels, strict=True)):
        top, end = 22 * row + 3, left + (max(trial.cost, 0) - low) * scale
        text = add(plot, "text", label, x=left - 8, y=top + 12, kind="end")
        add(text, "title", config_text(trial.config))
        width, kind = abs(trial.cost) * scale, "best" if trial is best else "bar"
        add(plot, "rect", x=end - width, y=top, width=width, height=16, kind=kind)
        for x in (left + seconds * scale for seconds in trial.samples):
            if x <= 860:
                add(plot, "line", x1=x, x2=x, y1=top + 3, y2=top + 13, kind="run")
        add(plot, "text", trial_cost(trial), x=870, y=top + 12)


def progress(parent: Element, trials: Sequence[Trial], timed: bool) -> None:
    """Each cost in the order of the search, and the best so far. Failures lie along the top."""
    frame = _Frame(parent, 960, trials, timed, "The search's progress")
    for number in range(0, len(trials), math.ceil(len(trials) / 10)):
        frame.label((number + 0.5) / len(trials), str(number + 1))
    for number, trial in _thinned(list(enumerate(trials))):
        frame.dot((number + 0.5) / len(trials), trial)
    steps: list[str] = []
    best = math.inf
    for number, trial in enumerate(trials):
        if trial.cost < best:
            x, best = frame.x((number + 0.5) / len(trials)), trial.cost
            steps.append(
                f"H{x:.1f}V{frame.y(best):.1f}" if steps else f"M{x:.1f},{frame.y(best):.1f}"
            )
    add(frame.plot, "path", d="".join(steps) + f"H{frame.x(1):.1f}", kind="lead")


def effect(parent: Element, trials: Sequence[Trial], parameter: str, timed: bool) -> None:
    """The costs at each value of one parameter, and a line through the best at each."""
    by_value: dict[str, list[Trial]] = {}
    having = [trial for trial in trials if parameter in trial.config]
    for trial in sorted(having, key=lambda trial: _natural(trial.config[parameter])):
        by_value.setdefault(str(trial.config[parameter]), []).append(trial)
    frame = _Frame(parent, 470, trials, timed, f"The effect of {parameter}")
    every, corners = math.ceil(len(by_value) / _MOST_LABELS), []
    for column, (value, group) in enumerate(by_value.items()):
        middle = (column + 0.5) / len(by_value)
        if column % every == 0:
            frame.label(middle, _shortened(value, 56 * every // len(by_value)))
        spread = itertools.cycle(step / 20 / len(by_value) for step in (0, 2, -2, 1, -1, 3, -3))
        for trial in _thinned(group, _MOST_DOTS // len(by_value) + 1):
            frame.dot(middle + next(spread), trial)
        if math.isfinite(best := min(trial.cost for trial in group)):
            corners.append(f"{frame.x(middle):.1f},{frame.y(best):.1f}")
    add(frame.plot, "polyline", points=" ".join(corners), kind="lead")


class _Frame:
    """Axes with costs upward, on a logarithmic scale where they are positive and far apart."""

    def __init__(
        self, parent: Element, width: int, trials: Sequence[Trial], timed: bool, title: str
    ) -> None:
        costs = [trial.cost for trial in trials if trial.ok]
        low, high = min(costs), max(costs)
        logarithmic = low > 0 and high > 5 * low
        self._warp: Callable[[float], float] = math.log if logarithmic else float
        self._low, self._span = self._warp(low), self._warp(high) - self._warp(low)
        self._width = width
        self.plot = _svg(parent, width, _HEIGHT, title)
        for quarter in range(5 if self._span else 1):
            cost = (
                low * (high / low) ** (quarter / 4)
                if logarithmic
                else low + (high - low) * quarter / 4
            )
            y = self.y(cost)
            add(self.plot, "line", x1=_LEFT, x2=width - _RIGHT, y1=y, y2=y, kind="grid")
            add(self.plot, "text", cost_text(cost, timed), x=_LEFT - 6, y=y + 4, kind="end")

    def x(self, fraction: float) -> float:
        return _LEFT + fraction * (self._width - _LEFT - _RIGHT)

    def y(self, cost: float) -> float:
        if not math.isfinite(cost):
            return _TOP / 2
        fraction = (self._warp(cost) - self._low) / (self._span or 1)
        return _HEIGHT - _BOTTOM - fraction * (_HEIGHT - _BOTTOM - 2 * _TOP)

    def label(self, fraction: float, text: str) -> None:
        add(self.plot, "text", text, x=self.x(fraction), y=_HEIGHT - 8, kind="middle")

    def dot(self, fraction: float, trial: Trial) -> None:
        kind = "dot" if trial.ok else "bad"
        dot = add(self.plot, "circle", cx=self.x(fraction), cy=self.y(trial.cost), r=3, kind=kind)
        add(dot, "title", f"{config_text(trial.config)}: {trial_cost(trial) or trial.status}")


def _svg(parent: Element, width: int, height: int, title: str) -> Element:
    return add(parent, "svg", viewBox=f"0 0 {width} {height}", role="img", **{"aria-label": title})


def _thinned(items: list[Any], most: int = _MOST_DOTS) -> list[Any]:
    return items[:: math.ceil(len(items) / most)]


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _natural(value: Any) -> tuple[int, float, str]:
    """Numbers by size, and texts such as "(8, 8)" before longer ones such as "(16, 8)"."""
    return (0, value, "") if isinstance(value, int | float) else (1, len(str(value)), str(value))
