"""Writes, for one variant of a kernel, the Python that checks and packs its arguments.

Straight-line code takes a fifth of the time of a walk over the arguments. For ``saxpy(a, x, y)``:

    def accepts(args):
        a0, a1, a2, = args
        return (type(a0) is float32 and a1._kind is kind and a1._storage.shared is None and ...
                and (a1._storage is not a2._storage or overlapping(a1, a2) == ()))

    def pack(args, groups, first, status):
        a0, a1, a2, = args
        return block(a0, a1.address, a1.shape[0], a2.address)
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numba.core import types

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.base.bfloat import is_bfloat16
from numba_vulkan.base.parameters import Parameter, is_constant
from numba_vulkan.base.records import dtype_of_element
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.launch.arguments import Path, at, device_arrays, overlapping
from numba_vulkan.launch.multiples import row_alignment
from nv_compiler import Field

#: The fields that change from launch to launch.
_PER_LAUNCH = {
    "nv.status": "status",
    **{f"nv.groups.{axis}": f"groups[{i}]" for i, axis in enumerate("xyz")},
    **{f"nv.first_group.{axis}": f"first[{i}]" for i, axis in enumerate("xyz")},
}


class _Source:
    """The objects that generated code names."""

    def __init__(self, count: int) -> None:
        self.names: dict[str, Any] = {}
        self.unpack = f"[{', '.join(f'a{i}' for i in range(count))}] = args"

    def name(self, value: Any) -> str:
        name = f"c{len(self.names)}"
        self.names[name] = value
        return name

    def define(self, text: str) -> Callable[..., Any]:
        defined: dict[str, Any] = {}
        exec(compile(text, "<numba_vulkan.launch.packing>", "exec"), self.names, defined)
        return defined.popitem()[1]


def _spelt(path: Path) -> str:
    return f"a{path[0]}" + "".join(f"[{index}]" for index in path[1:])


def narrowed_range(argtype: types.Type, kernel: CompiledKernel) -> range | None:
    """The values that a 64-bit integer argument may have, if the kernel computes it in 32 bits."""
    wide = isinstance(argtype, types.Integer) and argtype.bitwidth == 64
    if not (wide and kernel.specialization.mode.ints):
        return None
    return range(-(2**31), 2**31) if argtype.signed else range(2**32)


def acceptor(
    kernel: CompiledKernel, args: Sequence[Any], aligned: Mapping[Path, int]
) -> Callable[[Sequence[Any]], bool]:
    """A test of whether arguments are of the same kind as `args`, and need no other handling."""
    source, arrays = _Source(len(args)), device_arrays(args)
    tests = [t for i, arg in enumerate(args) for t in _tests(source, kernel, (i,), arg)]
    tests += [f"{source.name(a._storage)}.shared is None" for a in kernel.captured.values()]
    tests += [f"{source.name(row_alignment)}({_spelt(path)}) == {n}" for path, n in aligned.items()]
    pairs = overlapping(*arrays.values())
    same = f"{source.name(overlapping)}({', '.join(map(_spelt, arrays))}) == {pairs}"
    if len(arrays) > 1:
        # The usual overlap is one array passed twice, which is much quicker to see.
        names, repeats = list(map(_spelt, arrays)), dict(pairs)
        quick = [f"{names[index]} is {names[earlier]}" for index, earlier in pairs]
        others = [f"{name}._storage" for i, name in enumerate(names) if i not in repeats]
        quick += [_all_differ(others)] if len(others) > 1 else []
        tests.append(f"({' and '.join(quick)} or {same})")
    # These come last, since they act: deferred work reads an array before the kernel writes it.
    written = [f"{_spelt(path)}._storage" for path in arrays if path in kernel.written]
    written += [source.name(array._storage) for array in kernel.captured.values()]
    tests += [f"(not {storage}.watched or {storage}.before_write())" for storage in written]
    return source.define(
        "def accepts(args):\n"
        "    try:\n"
        f"        {source.unpack}\n"
        f"        return {' and '.join(tests) or True}\n"
        "    except Exception:\n"
        "        return False\n"
    )


def _all_differ(objects: list[str]) -> str:
    if len(objects) <= 3:
        return " is not ".join(objects + objects[: len(objects) - 2])
    return f"len({{{', '.join(objects)}}}) == {len(objects)}"


def _tests(source: _Source, kernel: CompiledKernel, path: Path, value: Any) -> Iterator[str]:
    it, argtype = _spelt(path), at(kernel.specialization.argtypes, path)
    if isinstance(value, DeviceArray):
        yield f"{it}._kind is {source.name(value._kind)} and {it}._storage.shared is None"
        return
    if is_constant(argtype):
        yield f"{it} is {source.name(value)}"
        return
    yield f"type({it}) is {source.name(type(value))}"
    if isinstance(value, tuple):
        yield f"len({it}) == {len(value)}"
        for index, item in enumerate(value):
            yield from _tests(source, kernel, (*path, index), item)
    elif isinstance(value, np.datetime64 | np.timedelta64):
        yield f"{it}.dtype == {source.name(value.dtype)}"
    elif (allowed := narrowed_range(argtype, kernel)) is not None:
        yield f"{allowed.start} <= {it} < {allowed.stop}"
    elif type(value) is int:
        yield f"{2**63} <= {it} < {2**64}" if value >= 2**63 else f"{-(2**63)} <= {it} < {2**63}"


def packer(
    kernel: CompiledKernel, args: Sequence[Any] | None, fixed: Mapping[str, int]
) -> Callable[..., bytes]:
    """``pack(args, groups, first, status)``. With no `args`, it leaves every parameter zero."""
    source = _Source(len(args or ()))
    values = []
    fields, layout = kernel.shader.layout()
    for field in fields:
        if isinstance(field.source, str):
            value = _PER_LAUNCH.get(field.source) or str(fixed[field.source])
        elif args is None:
            value = "0"
        else:
            value = _parameter(source, kernel, kernel.parameters[field.source], field, args)
        values.append(value)
    block = source.name(layout.pack)
    return source.define(
        "def pack(args, groups, first, status):\n"
        f"    {source.unpack}\n"
        f"    return {block}({', '.join(values)})\n"
    )


def _reached(path: Path, value: Any, argtype: Any) -> tuple[str, Any, Any]:
    """The spelling, value and type at `path`. An enum stands for its value, even a tuple."""
    it = ""
    for index in path:
        it, value, argtype = f"{it}[{index}]" if it else f"a{index}", value[index], argtype[index]
        if isinstance(value, enum.Enum):
            it, value = f"{it}.value", value.value
            argtype = argtype.dtype if isinstance(argtype, types.EnumMember) else argtype
    return it, value, argtype


def _parameter(
    source: _Source, kernel: CompiledKernel, parameter: Parameter, field: Field, args: Sequence[Any]
) -> str:
    it, value, argtype = _reached(parameter.path, args, kernel.specialization.argtypes)
    mask = 256 ** struct.calcsize(field.format) - 1
    match parameter.part:
        case "data" if isinstance(value, DeviceArray):
            return f"{it}.address"
        case "shape":
            return f"{it}.shape[{parameter.axis}]"
        case "stride":
            return f"{it}.strides[{parameter.axis}] & {mask}"
    if isinstance(argtype, types.Integer | types.CPointer):
        return f"{it} & {mask}" if type(value) is int else f"int({it}) & {mask}"
    if isinstance(argtype, types.Boolean):
        return f"bool({it})"
    dtype = dtype_of_element(argtype)
    if is_bfloat16(dtype):
        return f"int({source.name(dtype.type)}({it}).view('u2'))"
    if dtype.kind in "mM":
        return f"int({it}.astype({source.name(dtype)}).view('i8')) & {mask}"
    if np.dtype(type(value)) != dtype or type(value) is int:
        it = f"{source.name(dtype.type)}({it})"
    it += "" if parameter.part == "value" else f".{parameter.part}"
    if field.format in "efd":
        return it
    # A device without this float type takes its bits.
    real, bits = (source.name(t) for t in (np.finfo(dtype).dtype.type, np.dtype(field.format)))
    return f"int({real}({it}).view({bits}))"
