"""Runs a program of `random_cooperation` in plain Python, and gives it its names on the device."""

import re
from collections import defaultdict

import numba
import numpy as np

import numba_vulkan as nv
from differential_targets import defined_kernel
from numba_vulkan import cuda

WARP = 32
#: For each operation of a warp: a lane's result, from its number and the operands of all lanes.
_WARP_RESULTS = {
    "ballot": lambda lane, given: sum(bool(args[0]) << other for other, args in given.items()),
    "any_of": lambda lane, given: any(args[0] for args in given.values()),
    "shuffle": lambda lane, given: given[given[lane][1]][0],
    "shuffle_xor": lambda lane, given: given[lane ^ given[lane][1]][0],
    "shuffle_down": lambda lane, given: given.get(lane + given[lane][1], given[lane])[0],
}
#: In Python a thread is a generator, which yields wherever it waits for others.
_WAITS = re.compile(rf"\b(barrier|count|{'|'.join(_WARP_RESULTS)})\(")


def _constants(program):
    sample = np.array([(7, 9, (1, 2, 3, 4))], program.record)
    table = np.array([11, 0, 127, 64], program.element)
    return {"ELEMENT": getattr(np, program.element), "TABLE": table, "SAMPLE": sample[0]}


def device_names(program):
    atomic = cuda.atomic if program.for_cuda else nv.atomic
    return {
        **_constants(program),
        **{name: getattr(nv, name) for name in ("barrier", "global_id", "local_id", "group_id")},
        **{"add": atomic.add, "most": atomic.max, "xor": atomic.xor, "cas": atomic.cas},
        **{"exch": atomic.exch, "fence": nv.fence, "count": cuda.syncthreads_count},
        **{"ballot": cuda.ballot_sync, "any_of": cuda.any_sync, "shuffle": cuda.shfl_sync},
        **{"shuffle_xor": cuda.shfl_xor_sync, "shuffle_down": cuda.shfl_down_sync},
        **{"local_array": nv.local.array, "shared_array": nv.shared.array, "ALL": 0xFFFFFFFF},
        **{"number": numba.int32, "RECORD": program.record},
    }


class _Record:
    """A NumPy record whose fields are attributes."""

    def __init__(self, row):
        vars(self)["row"] = row

    def __getattr__(self, name):
        return self.row[name]

    def __setattr__(self, name, value):
        self.row[name] = value


class _Records:
    def __init__(self, array):
        self.array = array

    def __getitem__(self, index):
        return _Record(self.array[index])

    def __setitem__(self, index, record):
        self.array[index] = record.row


def _array(shape, dtype):
    array = np.zeros(shape, np.int32 if dtype is int else dtype)
    return _Records(array) if array.dtype.names else array


def _updating(function):
    def update(array, index, value):
        array[index] = function(array[index], value)

    return update


def _waiting(name):
    def wait(*operands):
        return (yield name, *operands)

    return wait


def _as_generator(source):
    """The source with each call that waits in ``(yield from ...)``."""
    for found in reversed(list(_WAITS.finditer(source))):
        end, depth = found.end(), 1
        while depth:
            depth += {"(": 1, ")": -1}.get(source[end], 0)
            end += 1
        source = (
            f"{source[: found.start()]}(yield from {source[found.start() : end]}){source[end:]}"
        )
    source = source.replace("= SAMPLE", "= fresh_sample()")
    source = re.sub(r"(global_id|local_id|group_id)\(0\)", r"ids['\1']", source)
    source = re.sub(r"(\w+) = shared_array\(", r"\1 = shared_array('\1', ", source)
    return source.replace("def kernel(", "def kernel(ids, shared_array, ") + "    yield from ()\n"


def _run_group(threads):
    """Warps go on as soon as their lanes are there; a barrier opens when nothing else can move."""
    answers, stopped = dict.fromkeys(range(len(threads))), {}
    while answers:
        for t, answer in answers.items():
            try:
                stopped[t] = threads[t].send(answer)
            except StopIteration:
                stopped.pop(t, None)
        meetings = defaultdict(dict)
        for t, (name, *operands) in stopped.items():
            if name in _WARP_RESULTS:
                meetings[t - t % WARP, name, operands[0]][t % WARP] = operands[1:]
        answers = {
            first + lane: _WARP_RESULTS[name](lane, given)
            for (first, name, mask), given in meetings.items()
            if all(n in given or first + n not in stopped for n in range(WARP) if mask >> n & 1)
            for lane in given
        }
        if not answers:
            assert not meetings, "the program deadlocks"
            answers = dict.fromkeys(stopped, sum(any(stop[1:]) for stop in stopped.values()))


def in_python(program):
    """The arguments, after the program has run."""
    constants = _constants(program)
    names = {
        **constants,
        **{name: _waiting(name) for name in ("barrier", "count", *_WARP_RESULTS)},
        **{"add": _updating(np.add), "most": _updating(max), "xor": _updating(np.bitwise_xor)},
        # No thread waits while it holds the lock.
        **dict.fromkeys(["cas", "exch", "fence"], lambda *operands: 0),
        **dict.fromkeys(["number", "int32", "uint32"], int),
        **{"callee": lambda f: f, "local_array": _array, "ALL": 2**WARP - 1},
        **{"RECORD": program.record, "fresh_sample": lambda: _Record(constants["SAMPLE"].copy())},
    }
    thread, arguments = defined_kernel(_as_generator(program.source), names), program.arguments()
    x, rows, records, totals, m = arguments
    for group in range(program.groups):
        memory = {}

        def shared_array(name, shape, dtype, memory=memory):
            return memory.setdefault(name, _array(shape, dtype))

        first = group * program.group_size
        ids = (
            {"global_id": first + t, "local_id": t, "group_id": group}
            for t in range(program.group_size)
        )
        given = shared_array, x, rows, _Records(records), totals, int(m)
        _run_group([thread(each, *given) for each in ids])
    return arguments
