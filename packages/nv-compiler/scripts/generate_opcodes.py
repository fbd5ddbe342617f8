"""Writes back/opcodes.py from Khronos' grammar: python generate_opcodes.py [FOLDER].

FOLDER holds the grammar's JSON files. By default it is where Debian's spirv-headers puts them.
They must be of version 1.4.313 or later, which has bfloat16.
"""

import json
import re
import sys
import textwrap
from pathlib import Path

GRAMMAR = Path("/usr/include/spirv/unified1")
TARGET = Path(__file__).parents[1] / "src" / "nv_compiler" / "back" / "opcodes.py"

#: The kinds of operand that become dictionaries, and those that become enumerations.
TABLES = {
    "CAPABILITIES": "Capability",
    "EXECUTION_MODES": "ExecutionMode",
    "BUILTINS": "BuiltIn",
}
ENUMERATIONS = {
    "Addressing": "AddressingModel",
    "MemoryModel": "MemoryModel",
    "ExecutionModel": "ExecutionModel",
    "Storage": "StorageClass",
    "Decoration": "Decoration",
    "Scope": "Scope",
    "GroupOperation": "GroupOperation",
    "Semantics": "MemorySemantics",
    "MemoryAccess": "MemoryAccess",
    "LoopControl": "LoopControl",
    "Encoding": "FPEncoding",
    "MatrixUse": "CooperativeMatrixUse",
    "MatrixLayout": "CooperativeMatrixLayout",
    "MatrixOperands": "CooperativeMatrixOperands",
}
#: What belongs to one vendor, to graphics or to ray tracing is left out.
_VENDORS = re.compile(r"(INTEL|ALTERA|NVX?|AMDX?|ARM|QCOM|GOOGLE|VALVE|HUAWEI)$")
_OTHER_USES = re.compile(r"Image|Sampl|Ray|Hit|Mesh|Fragment|Tile|Tess|Geom|Pipe|Sparse|Float8")
_NO_SHADER = {"Kernel", "Addresses", "Linkage", "DeviceEnqueue", "Groups", "NamedBarrier"}


def _is_wanted(name: str, entry: dict) -> bool:
    needs = entry.get("capabilities", [])
    foreign = [n in _NO_SHADER or _VENDORS.search(n) or _OTHER_USES.search(n) for n in needs]
    return not (_VENDORS.search(name) or _OTHER_USES.search(name) or (needs and all(foreign)))


def _instructions(grammar: dict) -> dict[str, int]:
    found = ((entry["opname"].removeprefix("Op"), entry) for entry in grammar["instructions"])
    return {name: entry["opcode"] for name, entry in found if _is_wanted(name, entry)}


def _member(name: str) -> str:
    """``PushConstant`` gives ``PUSH_CONSTANT``."""
    words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z][a-z]+\d*", name.removesuffix("KHR"))
    return "_".join(words).upper()


def read(folder: Path) -> tuple[dict[str, dict[str, int]], set[str]]:
    """The numbers of each table and enumeration, and which enumerations are sets of bits."""
    core = json.loads((folder / "spirv.core.grammar.json").read_bytes())
    glsl = json.loads((folder / "extinst.glsl.std.450.grammar.json").read_bytes())
    tables = {"OPCODES": _instructions(core), "GLSL": _instructions(glsl)}
    kinds = {kind["kind"]: kind for kind in core["operand_kinds"]}
    for name, kind in (TABLES | ENUMERATIONS).items():
        spelt = _member if name in ENUMERATIONS else str
        tables[name] = {
            spelt(entry["enumerant"]): int(str(entry["value"]), 0)
            for entry in kinds.get(kind, {}).get("enumerants", [])
            if _is_wanted(entry["enumerant"], entry)
        }
    bits = {kind for kind, facts in kinds.items() if facts["category"] == "BitEnum"}
    return tables, {name for name, kind in ENUMERATIONS.items() if kind in bits}


def source(folder: Path) -> str:
    tables, flags = read(folder)
    if missing := [name for name, numbers in tables.items() if not numbers]:
        sys.exit(f"The grammar in {folder} is too old: it lacks {', '.join(missing)}.")
    parts = [
        '"""SPIR-V\'s numbers. scripts/generate_opcodes.py writes this file: do not edit it."""\n\n'
        "from enum import IntEnum, IntFlag\n"
    ]
    for name, numbers in tables.items():
        if name in ENUMERATIONS:
            members = "".join(f"    {member} = {number}\n" for member, number in numbers.items())
            parts.append(f"\nclass {name}({'IntFlag' if name in flags else 'IntEnum'}):\n{members}")
        else:
            pairs = " ".join(f'"{key}":{number},' for key, number in numbers.items())
            lines = textwrap.fill(pairs, 92, initial_indent="    ", subsequent_indent="    ")
            parts.append(f"{name} = {{\n{lines.replace(':', ': ')}\n}}  # fmt: skip\n")
    return "\n".join(parts)


if __name__ == "__main__":
    TARGET.write_text(source(Path(sys.argv[1]) if sys.argv[1:] else GRAMMAR), encoding="utf-8")
