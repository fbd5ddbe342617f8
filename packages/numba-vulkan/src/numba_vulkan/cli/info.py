"""List the devices, with their features and limits."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
import textwrap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import nv_compiler
    import nv_runtime
    from nv_runtime import DeviceInfo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", nargs="?", help="an index or part of a name (default: all)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(options: argparse.Namespace) -> int:
    import nv_runtime

    try:
        which = options.device
        devices = [nv_runtime.find_device(which)] if which else nv_runtime.list_devices()
    except nv_runtime.VulkanError as error:
        print(f"numba-vulkan info: {error}", file=sys.stderr)
        return 1
    facts = [_facts(device) for device in devices]
    print(json.dumps(facts, indent=2) if options.json else "\n\n".join(map(as_text, facts)))
    return 0


def _facts(device: DeviceInfo) -> dict[str, Any]:
    return {
        "index": device.index,
        "name": device.name,
        "kind": device.kind,
        "driver": device.driver,
        "vulkan": ".".join(map(str, device.api_version)),
        **as_facts(device.features),
    }


def as_facts(features: nv_runtime.Features | nv_compiler.Features) -> dict[str, Any]:
    fields = dataclasses.asdict(features)
    return {name: sorted(x) if isinstance(x, frozenset) else x for name, x in fields.items()}


def as_text(facts: dict[str, Any]) -> str:
    from nv_runtime.features import FAULTS

    rows = {name: value for name, value in facts.items() if not isinstance(value, bool)}
    flags = [name for name in facts if name not in rows and name not in FAULTS]
    rows["has"] = [name for name in flags if facts[name]]
    rows["lacks"] = [name for name in flags if not facts[name]]
    rows["driver_faults"] = [name for name in FAULTS if facts.get(name)]
    lines = [f"Device {rows.pop('index')}: {rows.pop('name')}"]
    width = max(map(len, rows)) + 4
    for name, value in rows.items():
        label = f"  {name}".ljust(width)
        lines += textwrap.wrap(
            _spelled(value), 100, initial_indent=label, subsequent_indent=" " * width
        )
    return "\n".join(lines)


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return f"{value:,}" if isinstance(value, int) else value
