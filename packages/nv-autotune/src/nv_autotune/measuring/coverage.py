"""What a run left unwritten. Values alone cannot show it where memory already held the answer."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from nv_autotune.backends.markers import Mask, marked, numbers
from nv_autotune.backends.tolerance import Tolerance


@dataclass
class Coverage:
    """Masks by the label of their array. One about which nothing is known has no entry."""

    #: Of arrays that were there before the run, and whose writes were all seen.
    unwritten: dict[str, Mask] = field(default_factory=dict)
    #: Of returned arrays: the elements that still hold the marker of new memory.
    new: dict[str, Mask] = field(default_factory=dict)
    #: Those, and what was computed from them. In a run without markers they hold anything.
    undefined: dict[str, Mask] = field(default_factory=dict)

    def note_result(self, label: str, host: np.ndarray) -> None:
        mask = self.new[label] = marked(host)
        parts = zip(numbers(host), mask.parts, strict=True)
        undefined = Mask([m | np.isnan(part) if part.dtype.kind == "f" else m for part, m in parts])
        if undefined.any():
            self.undefined[label] = undefined

    def padding(self, reference: Coverage, label: str) -> Mask | None:
        """The elements of a result that neither this run nor the reference has defined."""
        mine, theirs = self.undefined.get(label), reference.undefined.get(label)
        return mine & theirs if mine and theirs and _are_alike(mine, theirs) else None

    def difference(
        self, reference: Coverage, strictly: Collection[str], tolerance: Tolerance
    ) -> str | None:
        """Says what the reference wrote and this run did not; for some results also the reverse."""
        short, excess = "is left unwritten", "is written, unlike the reference's,"
        for what, these, those, labels in (
            (short, self.unwritten, reference.unwritten, self.unwritten),
            (short, self.new, reference.new, self.new),
            (excess, reference.new, self.new, strictly),
        ):
            for label in (label for label in labels if label in these and label in those):
                # An integer that is near enough to the reference's may happen to be the marker.
                excused = these[label].doubtful and tolerance.atol
                if not excused and (where := _beyond(these[label], those[label])):
                    return f"{label} {what} in {where}"
        return None


def _are_alike(these: Mask, those: Mask) -> bool:
    return [part.shape for part in these.parts] == [part.shape for part in those.parts]


def _beyond(these: Mask, those: Mask) -> str | None:
    if not _are_alike(these, those):
        return None  # Comparing the values reports it.
    for part, other in zip(these.parts, those.parts, strict=True):
        if (more := np.asarray(part & ~other)).any():
            first = list(map(int, np.unravel_index(more.argmax(), more.shape)))
            return f"{more.sum()} of {more.size} elements, from {first}"
    return None
