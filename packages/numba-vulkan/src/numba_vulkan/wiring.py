"""Hands each layer what it needs of those above it. `base.handing` has the mechanism."""

import importlib

from numba_vulkan.base.handing import hand


@hand("target context")
def _target_context() -> object:
    from numba_vulkan.frontend.translation.context import shared_context

    return shared_context()


@hand("function compiler")
def _function_compiler() -> object:
    from numba_vulkan.frontend.translation.pipeline import compile_function

    return compile_function


@hand("launch tuner")
def _launch_tuner() -> object:
    from numba_vulkan.tuning.launches import autotune

    return autotune


@hand("device finder")
def _device_finder() -> object:
    from numba_vulkan.device.devices import get_device

    return get_device


@hand("checker")
def _checker() -> object:
    from numba_vulkan.checking.checker import Checker

    return Checker


@hand("exporter")
def _exporter() -> object:
    from numba_vulkan.arrays.interop import exporting

    return exporting


@hand("importer")
def _importer() -> object:
    from numba_vulkan.arrays.interop.views import view_of

    return view_of


@hand("upload")
def _upload() -> object:
    from numba_vulkan.arrays.creation import to_device

    return to_device


@hand("strided copy")
def _strided_copy() -> object:
    from numba_vulkan.algorithms.strided import copy_strided

    return copy_strided


@hand("conversion")
def _conversion() -> object:
    from numba_vulkan.algorithms.elementwise import assign

    return assign


@hand("ufuncs")
def _ufuncs() -> object:
    from numba_vulkan.ufuncs import array_ufunc

    return array_ufunc


@hand("forks")
def _forks() -> object:
    from numba_vulkan.tuning import forking

    return forking


@hand("array namespace")
def _array_namespace() -> object:
    import numba_vulkan.numpy

    return numba_vulkan.numpy


@hand("advanced indexing")
def _advanced_indexing() -> object:
    return importlib.import_module("numba_vulkan.numpy.indexing")


@hand("ufunc methods")
def _ufunc_methods() -> object:
    return importlib.import_module("numba_vulkan.numpy.ufunc_methods")


@hand("simulated launch")
def _simulated_launch() -> object:
    from numba_vulkan.simulator.launching import launch

    return launch


@hand("cuda stand-ins")
def _cuda_stand_ins() -> object:
    from numba_vulkan.cuda.simulated import stand_in

    return stand_in


@hand("cuda redefinitions")
def _cuda_redefinitions() -> object:
    from numba_vulkan.cuda.simulated import REDEFINED

    return REDEFINED
