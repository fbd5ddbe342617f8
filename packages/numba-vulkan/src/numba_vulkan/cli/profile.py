"""Spans as a table, and as a trace in the Trace Event format that Perfetto opens."""

from __future__ import annotations

import collections
from typing import Any

from numba_vulkan.device.profiling import Span


def table(spans: list[Span]) -> str:
    """A row for each kernel and each kind of transfer, the costliest first."""
    if not spans:
        return "The program launched no kernel and moved no array."
    groups = collections.defaultdict(list)
    for span in spans:
        groups[span.name if span.kind == "launch" else f"[{span.kind}]"].append(span)
    rows = [("kernel or [transfer]", "calls", "device ms", "µs each", "host ms", "bytes")]
    for name, group in sorted(groups.items(), key=lambda item: -sum(s.seconds for s in item[1])):
        seconds, nbytes = sum(span.seconds for span in group), sum(span.nbytes for span in group)
        rows.append(
            (
                name,
                f"{len(group):,}",
                f"{seconds * 1e3:,.3f}",
                f"{seconds * 1e6 / len(group):,.1f}",
                f"{sum(span.host_seconds for span in group) * 1e3:,.3f}",
                f"{nbytes:,}" if nbytes else "",
            )
        )
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip()
        for name, *cells in rows
    )


def trace(spans: list[Span]) -> dict[str, Any]:
    """Each span twice: on the thread that queued it, and on the stream that ran it."""
    origin = min((min(span.host_start, span.start) for span in spans), default=0.0)
    tracks: dict[tuple[int, str], int] = {}
    events: list[dict[str, Any]] = []
    for span in spans:
        for track, start, seconds in (
            (span.thread, span.host_start, span.host_seconds),
            (span.stream, span.start, span.seconds),
        ):
            events.append(
                {
                    "ph": "X",
                    "name": span.name,
                    "cat": span.kind,
                    "pid": span.process,
                    "tid": tracks.setdefault((span.process, track), len(tracks) + 1),
                    "ts": round((start - origin) * 1e6, 3),
                    "dur": round(seconds * 1e6, 3),
                    "args": {"groups": span.groups} if span.groups else {"bytes": span.nbytes},
                }
            )
    names = [
        {"ph": "M", "name": "thread_name", "pid": process, "tid": number, "args": {"name": name}}
        for (process, name), number in tracks.items()
    ]
    return {"traceEvents": names + events}
