"""The half of a dispatcher that Numba sees: a function that other compiled code can call."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from numba.core import config, errors, sigutils, types, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import _FunctionCompiler
from numba.core.targetconfig import ConfigStack

from numba_vulkan.base import limits, modes, progress, simulating
from numba_vulkan.base.errors import Place, UnsupportedError
from numba_vulkan.base.modes import Mode
from numba_vulkan.frontend.target.descriptor import cuda_target, vulkan_target
from numba_vulkan.frontend.target.options import (
    FAST_FLAGS,
    FunctionOptions,
    active_options,
    is_user_source,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.diagnostics import Failure
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult

#: Python frames for each level of calls: Numba compiles a callee while it types the caller.
_FRAMES_PER_CALL = 60


@dataclass(frozen=True)
class _PrivateMode(Mode):
    """Equal to no other mode, so that it shares no results."""

    token: object = field(default_factory=object)


class DeviceFunction:
    """Compiles a Python function to LLVM IR, once for each mode and tuple of argument types."""

    __numba__ = "py_func"
    targetdescr = vulkan_target

    #: The functions being compiled, outermost first. Numba's compiler lock guards it.
    _under_way: ClassVar[list[DeviceFunction]] = []
    #: Those of the functions that the innermost of them has called, so far.
    _failures: ClassVar[list[Failure]] = []

    def __init__(
        self, py_func: Callable[..., Any], targetoptions: Mapping[str, Any] | None, contract: bool
    ) -> None:
        if not inspect.isfunction(py_func):
            raise TypeError(f"jit takes a Python function, not {py_func!r}")
        functools.update_wrapper(self, py_func, updated=())  # type: ignore[arg-type]
        self.__name__: str
        self.py_func = py_func
        self.contract = contract
        self.targetoptions = options = dict(targetoptions or {})
        self.fastmath = options.get("fastmath", False)
        self.narrow_math = bool(options.get("narrow_math"))
        self.boundscheck = bool(options.get("boundscheck"))
        self.error_model = options.get("error_model", "numpy")
        self.narrow = options.get("narrow")
        self.soft_float64 = bool(options.get("soft_float64"))
        self.cache = bool(options.get("cache"))
        modes.check_setting(self.narrow)
        if self.error_model not in ("numpy", "python"):
            raise ValueError(f"error_model must be 'numpy' or 'python', not {self.error_model!r}")
        self.locals: dict[str, Any] = {}
        self._results: dict[Mode, dict[tuple[Any, ...], VulkanCompileResult]] = {}
        self._last_mode = modes.foreseen(Mode())
        self._declared: list[Any] = []
        self._can_compile = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.py_func!r})"

    @property
    def _numba_type_(self) -> types.Dispatcher:
        return types.Dispatcher(self)

    @functools.cached_property
    def _compiler(self) -> _FunctionCompiler:
        # Numba reaches for this to inline an overload.
        from numba_vulkan.frontend.translation.pipeline import Pipeline

        return _FunctionCompiler(self.py_func, self.targetdescr, self.targetoptions, {}, Pipeline)

    @functools.cached_property
    def _pysig(self) -> inspect.Signature:
        return inspect.signature(self.py_func, follow_wrapped=False)

    @property
    def _definition(self) -> Place:
        return Place(self.py_func.__code__.co_filename, self.py_func.__code__.co_firstlineno)

    @property
    def _is_cuda(self) -> bool:
        return self.targetdescr is cuda_target

    @property
    def _is_simulated(self) -> bool:
        """The library's own kernels are compiled even then."""
        return simulating.is_asked_for() and is_user_source(self.py_func.__code__.co_filename)

    @property
    def _mode(self) -> Mode:
        caller = active_options()
        return self._last_mode if caller is None else caller.mode

    @property
    def overloads(self) -> dict[tuple[Any, ...], VulkanCompileResult]:
        """The results in the mode being compiled in, or else last compiled in."""
        return self._results.setdefault(self._mode, {})

    @property
    def is_compiling(self) -> bool:
        return any(function is self for function in self._under_way)

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        return list(self.overloads)

    @property
    def nopython_signatures(self) -> list[Any]:
        return [result.signature for result in self.overloads.values()]

    def declare(self, sig: Any) -> None:
        """Compile for an explicit signature, now and in whichever mode a caller has."""
        args, return_type = sigutils.normalize_signature(sig)
        # Numba need not run for a kernel that is on disk, and could not for one with a breakpoint.
        if not (self.cache or self._is_simulated):
            # A function that returns a value is no kernel, so its own `narrow` has no say.
            mode = modes.mode_for(self.narrow, True) if return_type == types.none else self._mode
            return_type = self.compile_in_mode(
                modes.foreseen(mode), args, return_type
            ).signature.return_type
        self._declared.append(typing.signature(return_type, *args))

    def disable_compile(self, val: bool = True) -> None:
        """Convert later arguments to the signatures compiled so far, and compile no others."""
        known = {signature.args for signature in self._declared}
        self._declared.extend(sig for sig in self.nopython_signatures if sig.args not in known)
        self._can_compile = not val

    def declared_for(self, args: Sequence[types.Type]) -> list[typing.Signature]:
        """The signatures among which arguments of these types choose, once no others compile."""
        return self._declared

    def fold_argument_types(
        self, args: Sequence[Any], kws: Mapping[str, Any]
    ) -> tuple[inspect.Signature, tuple[Any, ...]]:
        """Keyword, default and star arguments, as one type for each parameter."""
        folded = typing.fold_arguments(
            self._pysig,
            args,
            kws,
            lambda index, parameter, given: given,
            lambda index, parameter, default: types.Omitted(default),
            lambda index, parameter, rest: types.StarArgTuple(rest),
        )
        return self._pysig, tuple(folded)

    def get_call_template(
        self, args: Sequence[Any], kws: Mapping[str, Any]
    ) -> tuple[Any, inspect.Signature, tuple[Any, ...], dict[str, Any]]:
        """How Numba types a call with these arguments."""
        if ConfigStack.top_or_none() is not None and not self._under_way:
            raise errors.TypingError(
                f"'{self.__name__}' is compiled for Vulkan, so only a kernel can call it. "
                "Decorate it with numba.njit, which kernels can call too."
            )
        pysig, args = self.fold_argument_types(args, kws)
        if self._can_compile:
            cases = [self.compile_device(args).signature]
        else:
            declared = self.declared_for(args)
            cases = [self.compile_device(s.args, s.return_type).signature for s in declared]
        name = self.__name__
        return typing.make_concrete_template(f"CallTemplate({name})", name, cases), pysig, args, {}

    def get_function_type(self) -> types.Dispatcher:
        """Numba asks so as to make function pointers of a tuple, and this answer stops it."""
        return self._numba_type_

    def get_overload(self, sig: Any) -> int:
        """The entry point of the result for `sig`. Raises KeyError if there is none yet."""
        args, _ = sigutils.normalize_signature(sig)
        return self.overloads[tuple(args)].entry_point

    def get_compile_result(self, sig: Any) -> VulkanCompileResult:
        """Compile for a signature, as a callee."""
        return self.compile_device(*sigutils.normalize_signature(sig))

    def compile_device(self, args: Sequence[Any], return_type: Any = None) -> VulkanCompileResult:
        """Compile as a callee, in the mode of the kernel being compiled, if there is one."""
        return self.compile_in_mode(self._mode, args, return_type)

    @global_compiler_lock
    def compile_in_mode(
        self, mode: Mode, args: Sequence[Any], return_type: Any = None
    ) -> VulkanCompileResult:
        args, results = tuple(args), self._results.setdefault(mode, {})
        if args not in results:
            compile = self._compile if self._under_way else self._compile_outermost
            results[args] = compile(args, return_type, self._options(mode))
        self._last_mode = mode
        return results[args]

    def compile_from_scratch(self, mode: Mode, args: Sequence[Any]) -> VulkanCompileResult:
        """Compile with globals as they are now, though this or a callee froze them earlier."""
        private = _PrivateMode(mode.ints, mode.floats, mode.checked)
        returns = next((s.return_type for s in self._declared if s.args == tuple(args)), None)
        result = self.compile_in_mode(private, args, returns)
        self._results.setdefault(mode, {}).update(self._results.pop(private))
        self._last_mode = mode
        return result

    def _options(self, mode: Mode) -> FunctionOptions:
        config.reload_config()
        flags = self.fastmath
        if isinstance(flags, dict):
            flags = {name for name, wanted in flags.items() if wanted}
        if not isinstance(flags, set | frozenset) or "fast" in flags:
            flags = FAST_FLAGS if flags else ()
        forced = config.BOUNDSCHECK
        return FunctionOptions(
            target=self.targetdescr.name,
            mode=mode,
            float_flags=FAST_FLAGS.intersection(flags) | ({"contract"} if self.contract else set()),
            narrow_math=self.narrow_math,
            boundscheck=mode.checked or bool(self.boundscheck if forced is None else forced),
            error_model=self.error_model,
            fork_path=self.targetoptions.get("fork_path"),
        )

    def _compile_outermost(self, *request: Any) -> VulkanCompileResult:
        from numba_vulkan.frontend.target.diagnostics import from_numba

        try:
            with _deep_recursion(), progress.shown(self.__name__, "typing"):
                try:
                    return self._compile(*request)
                except Exception:
                    if not self.targetdescr.target_context.load_rare_implementations():
                        raise
                self._failures.clear()
                return self._compile(*request)
        except Exception as error:
            failure = self._failures.pop() if self._failures else None
            reported = from_numba(self.__name__, error, self._definition, failure, self._is_cuda)
            if config.FULL_TRACEBACKS or not isinstance(reported, errors.NumbaError):
                raise reported from (None if reported is error else error)
        reported.__cause__ = None  # This also hides the errors that Numba met on its way.
        raise reported.with_traceback(None)

    def _compile(self, args: Any, return_type: Any, options: FunctionOptions) -> Any:
        from numba_vulkan.frontend.target.checks import recursion_error
        from numba_vulkan.frontend.translation.pipeline import compile_function

        if self.is_compiling:
            raise recursion_error(self.__name__)
        if len(self._under_way) >= limits.MAX_CALL_DEPTH:
            raise UnsupportedError(
                f"calls are nested more than {limits.MAX_CALL_DEPTH} deep, which is the limit.",
                "Merge some of the functions.",
            )
        self._under_way.append(self)
        first, failure = len(self._failures), None
        try:
            return compile_function(self.py_func, args, return_type, options, self.locals)
        except errors.ForceLiteralArg as request:
            folder = self.fold_argument_types
            raise request.bind_fold_arguments(lambda *given: folder(*given)[1]) from None
        except Exception as error:
            from numba_vulkan.frontend.target.diagnostics import traced

            failure = traced(error, self._definition, self._failures[first:])
            raise
        finally:
            self._under_way.pop()
            self._failures[first:] = [failure] if failure else []


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + _FRAMES_PER_CALL * limits.MAX_CALL_DEPTH)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
