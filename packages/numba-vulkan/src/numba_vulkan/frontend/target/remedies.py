"""Numba's messages in plainer words, and the way out of the mistakes that people often make."""

from __future__ import annotations

import re

ALLOCATION = (
    "a kernel cannot allocate memory, as new arrays, array expressions and strings do.",
    "Loop over the elements, use local.array, or pass in an array made on the host.",
)
BREAKPOINT = (
    "a compiled kernel cannot stop at a breakpoint.",
    "To step through it in Python, launch it within 'with numba_vulkan.simulate():', or set "
    "NUMBA_VULKAN_SIMULATE=1. The function of a ufunc must then be called from a kernel.",
)
_SEE_LANGUAGE = "The manual's page on the kernel language lists what a kernel can use."
_F_STRING = 'Use an f-string, as in print(f"x is {x:.2f}").'
_NUMBER = r"(?:u?int\d+|float\d+|complex\d+|bool)"
_ARRAY = r"(?:[a-z]+ )*array\([^)]*\)"
_NONE_FOR = "there is no implementation of "

#: A cause, and what to say in its place.
_REWORDINGS = {
    r"NameError: (.*)": r"\1.",
    r"Untyped global name ('\w+'):.*UndefinedType'>": r"name \1 is not defined.",
    r"Untyped global name ('\w+'):.*<class 'function'>": r"\1 is a plain Python function.",
    r"Untyped global name ('\w+'):.*<class '(?:[\w.<>]+\.)?(\w+)'>": (
        r"a kernel cannot use \1, which is of type \2."
    ),
    r".*unsupported opcode \(IMPORT_NAME\).*": "a kernel cannot import.",
    r".*unsupported opcode \(STORE_GLOBAL\).*": "a kernel cannot assign to a global.",
    r".*unsupported opcode \(UNPACK_EX\).*": "a kernel cannot unpack into a starred name.",
    r"Can't unify return type from the following types: (.*)": (
        r"a function's results differ in type: \1."
    ),
    r".*yield in a closure.*": "a kernel cannot use a generator expression or an inner generator.",
    r".*print\(\) function.*keyword.*": "print takes no keyword arguments in a kernel.",
    r"Cannot bind .* to signature '(.*)' due to \"TypeError: (.*)\"\.": (
        r"the function that is called takes \1: \2."
    ),
    r"(Cannot unify .* for '[^.']+)[.\d]*', defined at.*": r"\1'.",
    r"failed to unpack (.*)": r"a single \1 cannot be unpacked.",
    r".*wrong tuple length.*expected (\d+), got (\d+).*": r"\1 names cannot unpack a tuple of \2.",
    r".*analyze the bytecode\. Variable ('\w+') is not.*": r"\1 is read before it is assigned.",
    r"Invalid use of getiter with parameters \((.*)\).*": r"a loop cannot run over one \1.",
    r"Invalid use of (\w*Tuple.*|\w+|array.*) with parameters.*": r"one \1 cannot be called.",
    _NONE_FOR + rf"[gs]etitem\(({_NUMBER}), .*": r"a single \1 cannot be indexed.",
    _NONE_FOR + r"setitem\(readonly .*": "this array is readonly.",
    _NONE_FOR + r"setitem\(\w*Tuple.*": "a tuple cannot be changed.",
    _NONE_FOR + rf"[gs]etitem\({_ARRAY}, Function\(<function ([\w.]+).*": (
        r"the function \1 is used as an index."
    ),
    _NONE_FOR + rf"[gs]etitem\({_ARRAY}, Dim3\((\w+).*": r"\1 has three parts.",
    _NONE_FOR + rf"setitem\({_ARRAY}, [^:]*int\d+[ x\d]*\)?, {_ARRAY}\)\.": (
        "an array cannot be stored in one element."
    ),
    _NONE_FOR + r"setitem\(array\((\w+), .*, (complex\d+|f-string)\)\.": (
        r"an element of type \1 cannot hold this \2."
    ),
    _NONE_FOR + r"getitem\(type\(\w+Dispatcher.*": "a kernel cannot launch a kernel.",
}

#: The way out, by a pattern in the cause. The first that fits is taken.
_WAYS_OUT = {
    r"'autotune' of module 'numba_vulkan'": "To fork a kernel, use nv_autotune.forks.autotune.",
    r"'(u?int|float|complex)\d+' of module 'numba_vulkan": "Take types from NumPy, as np.float32.",
    r"of module 'numba_vulkan'": "Use global_id, local_id and barrier, or numba_vulkan.cuda.",
    r"of module 'numba_vulkan\.(numpy|cupy)": "Within a kernel, use math or NumPy itself.",
    r"of module '(numpy\.)?random'": "Use numba_vulkan.cuda.random.",
    r"'set_trace' of module": BREAKPOINT[1],
    r"of module '": "Check the spelling. If it is right, do this on the host and pass the result.",
    r"_random_state": "Kernels have neither hash nor random. See numba_vulkan.cuda.random.",
    r"is not defined": "Check the spelling, and define or import it before the first launch.",
    r"plain Python function": "Decorate it with jit.",
    r"cannot use '\w+', which": "Use numbers, arrays, tuples and named tuples in its place.",
    r"Invalid NumPy dtype": "Give a type such as np.float32.",
    r"cannot be an index": "Use // in place of /, or convert it with int.",
    r"\d+ indices are given|cannot be indexed": "Give at most one index for each axis.",
    r"is used as an index": "Call it, as in global_id(0).",
    r"has three parts": "Take one of them: .x, .y or .z.",
    r"in one element": "Index the right side down to one number, or assign to a slice.",
    r"hold this complex": "Store its .real or its abs, or use an array of complex numbers.",
    r"hold this f-string": "An f-string can only be printed or raised.",
    r"before it is assigned": "Give it a first value above this line, as in total = 0.",
    r"tuple index out of range|cannot unpack a tuple": (
        "If the tuple is a shape, check how many axes the array has."
    ),
    r"cannot be unpacked": "Give as many names as there are values; cuda.grid(2) has two.",
    r"cannot run over one \w*Tuple": (
        "Give its items one type, or import literal_unroll from numba and loop over that of it."
    ),
    r"cannot run over": "Loop over a range, an array or a tuple, as in 'for i in range(n)'.",
    r"cannot be called": "Leave out the parentheses, or index it with square brackets.",
    r"tuple cannot be changed": "Make a new tuple, or use local.array.",
    r"is readonly": "A global NumPy array is a constant. Pass the array as an argument.",
    r"launch a kernel": "Call it without a grid, or launch both from the host.",
    r"missing a required|too many positional|unexpected keyword": "Pass the arguments it names.",
    r"cannot allocate": ALLOCATION[1],
    r"(?i)cannot unify .*Dispatcher|getitem\(Tuple\(.*Dispatcher": (
        "Vulkan has no function pointers: call each function in a branch of its own."
    ),
    r"Cannot unify .*f-string": "Print in each branch or turn. An array can be printed whole.",
    r"Cannot unify": "A variable keeps one type on every path. Use a name for each.",
    r"getitem\(Tuple\(": "Only a constant can index a tuple of mixed types. Give it one type.",
    r"cannot import": "Import at the top of the module.",
    r"cannot assign to a global": "Write the value into an array.",
    r"starred name": "Give each value a name, or take a slice of the tuple.",
    r"results differ in type": "Return the same kind of value on every path.",
    r"generator expression": "Write it as a loop.",
    r"no keyword arguments": "Leave them out, and write the whole line as one f-string.",
    r"mod\(Literal\[str|'format' of type Literal\[str": _F_STRING,
    r"'astype' of type": "Convert a number by calling its new type, as in np.int32(x).",
    r"'(append|extend|pop|insert)' of type": (
        "Arrays cannot grow. Make one that is large enough, and count with atomic.add."
    ),
    r"Unknown attribute": "Check the spelling, and the manual for what kernels can do with it.",
    r"of (xor|and_|or_|[lr]shift)\(.*float": "It takes integers. A power is written **.",
    r"implementation of .*array\(\w+, 0d": "An array with no dimensions gives its number as a[()].",
    rf"of (?![gs]etitem)\w+\({_ARRAY}": "If it takes numbers, give it one element at a time.",
    r"numba_(xx|ez_)": "Write the linear algebra as loops.",
}


def way_out(cause: str) -> str:
    found = (remedy for pattern, remedy in _WAYS_OUT.items() if re.search(pattern, cause))
    return next(found, _SEE_LANGUAGE)


def without_colours(error: BaseException) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", str(error))


def cause_of(error: BaseException) -> str:
    """The sentence of Numba's message that says most, in our words where we have better."""
    return _reworded(_sentence(without_colours(error)))


def _reworded(cause: str) -> str:
    for pattern, wording in _REWORDINGS.items():
        if found := re.match(pattern, cause):
            return found.expand(wording)
    return cause


def _sentence(text: str) -> str:
    text = re.sub(r"type Module\(<module ('[\w.]+').*", r"module \1", text)
    text = re.sub(r"Literal\[int\]\(-?\d+\)", "int64", text)
    specific = re.findall(r"raised a specific error:\s+(\w+): (.+)", text)
    # Numba tries a call with its constants and then without, when any of them seems to be missing.
    wants_constant = [reason for kind, reason in specific if kind == "RequireLiteralValue"]
    ours = [r for _, r in specific if r.endswith(".") or r.startswith("Invalid NumPy dtype")]
    if reasons := [r for r in ours if r not in wants_constant] or wants_constant[:1]:
        return str(reasons[-1])
    indexing = r">>> (?:get|set)item\([a-z ]*array\(\w+, (\d+)d, \w\), (\w+(?:\([^)]*\))?)"
    if (found := re.search(indexing, text)) and (fault := _bad_index(int(found[1]), found[2])):
        return fault
    if call := re.search(r">>> (.+)", text):
        return f"{_NONE_FOR}{call[1]}."
    lines = (line.strip() for line in text.splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), text)


def _bad_index(axes: int, index: str) -> str | None:
    """`index` is the name of a type."""
    if real := re.search(r"(float|complex)\d+", index):
        return f"a {real[0]} cannot be an index."
    repeated = re.search(r" x (\d+)", index)
    count = len(re.findall(r"int\d+|slice", index)) * (int(repeated[1]) if repeated else 1)
    if count > axes:
        return f"{count} indices are given for an array with ndim {axes}."
    return None


def excerpts(error: BaseException, summary: str, verbatim: bool) -> list[str]:
    """What Numba's pages of candidates add to `summary`: the reasons that some of them gave.

    With `verbatim`, Numba's headline and its list of callees stay too, since programs for
    numba.cuda look for their words.
    """
    text = without_colours(error)
    pattern = r"raised a specific error:\s+(\w+): (?:Failed in.*\s+)*(.+)"
    reasons = dict.fromkeys(re.findall(pattern, text))
    news = (x for x in reasons if verbatim or _reworded(_sentence(x[1])) not in summary)
    found = [f"{kind}: {reason}" for kind, reason in news]
    if verbatim:
        found += re.findall(r"(?m)^During: resolving callee type: type\(CUDADispatcher.+", text)
    headline = re.search(r"(?m)^(?!Failed in).+(?:\s+>>> .+)?", text)
    return [headline[0], *found] if verbatim and headline and headline[0] not in summary else found
