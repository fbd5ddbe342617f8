"""Whatever is listed here is promised to every later release: add names, and never take one away.

nv-autotune holds its own list, in test_tuning_surface.py.
"""

import importlib
import pkgutil
import re

import pytest

import numba_vulkan as nv
from programs import ROOT

MODULES = {
    "numba_vulkan": """
        CheckError
        DeviceArray UnsupportedError VulkanDispatcher VulkanKernelAutotuner atomic autotune
        barrier device_array device_array_like event fence get_device global_id global_size
        group_fence group_id guvectorize jit list_devices local local_id local_size mapped_array
        mat2 mat3 mat4 vec2 vec3 vec4
        matrix num_groups pinned_array record select_device share_allocator shared stream subgroup
        simulate synchronize to_device vectorize""",
    "numba_vulkan.compiler": "CompiledKernel Specialization compile_kernel",
    "numba_vulkan.dispatcher": "VulkanDispatcher jit raise_kernel_error",
    "numba_vulkan.narrowing": "Mode",
    "numba_vulkan.replay": "Recording record",
    "numba_vulkan.runtime": """
        Device Event Stream event get_device list_devices open_device select_device stream
        synchronize""",
    "numba_vulkan.stubs": """
        atomic barrier fence global_id global_size group_fence group_id local local_id
        local_size mat2 mat3 mat4 matrix num_groups shared subgroup vec2 vec3 vec4""",
    "numba_vulkan.tracing": "Activity listening",
    "nv_compiler": """
        CompileError DATA_LAYOUT Fault Features Field Location Options STATUS_FORMAT Shader
        TRIPLE compile_llvm""",
    "nv_runtime": """
        Allocation ArgumentError Binding Buffer ClosedError Constant Device DeviceInfo
        DeviceLostError EntryPoint Event FeatureError Features Field ForkError LimitError Module
        ModuleError NoDeviceError OutOfMemoryError PROFILES Pipeline Recording Semaphore Stream
        Timer VulkanError find_device list_devices load_kernel open_device read_module""",
}
#: The methods and properties of classes.
MEMBERS = {
    "numba_vulkan.DeviceArray": """
        T alloc_size bind copy copy_to_device copy_to_host device_ctypes_pointer fill flags
        get_ipc_handle getitem gpu_data is_c_contiguous is_f_contiguous item itemsize max min
        nbytes ndim overlaps ravel reshape setitem size split squeeze sum swapaxes transpose
        view""",
    "numba_vulkan.launch.Launcher": "with_options",
    "numba_vulkan.replay.Recording": "replay",
    "numba_vulkan.runtime.Device": "close features identity memory_info stream synchronize",
    "numba_vulkan.runtime.Event": "elapsed_time query record synchronize wait",
    "numba_vulkan.runtime.Stream": """
        add_callback async_done auto_synchronize handle query synchronize use""",
    "nv_runtime.Allocation": "export_fd on_free",
    "nv_runtime.Buffer": "address allocation device free host nbytes offset read view",
    "nv_runtime.Device": """
        allocate borrow close closed memory_info pin pipeline pool_info recording semaphore stream
        synchronize to_buffer trim""",
    "nv_runtime.Event": "query seconds_since synchronize",
    "nv_runtime.Pipeline": "pack run spills statistics",
    "nv_runtime.Recording": "copy fill keep launch",
    "nv_runtime.Semaphore": "export_fd signal",
    "nv_runtime.Stream": """
        acquire copy download event fill flush launch query read release replay synchronize timer
        batch upload wait_for wait_for_value""",
    "nv_runtime.Timer": "seconds",
}
NAMESPACES = {
    "atomic": "add and_ cas compare_and_swap dec exch inc max min nanmax nanmin or_ sub xor",
    "local": "array",
    "matrix": "columns load map multiply_add rows store window zeros",
    "shared": "array",
    "subgroup": """
        all any ballot barrier elect exclusive_add exclusive_and exclusive_max exclusive_min
        exclusive_mul exclusive_or exclusive_xor inclusive_add inclusive_and inclusive_max
        inclusive_min inclusive_mul inclusive_or inclusive_xor lane reduce_add reduce_and
        reduce_max reduce_min reduce_mul reduce_or reduce_xor shuffle shuffle_down shuffle_up
        shuffle_xor size""",
}
CUDA = """
    CudaSupportError In InOut Out Reduce activemask all_sync any_sync args as_cuda_array
    atomic ballot_sync blockDim blockIdx brev cbrt cg close clz compile
    compile_for_current_device compile_ptx compile_ptx_for_current_device config const
    cuda_error cudadrv current_context declare_device default_stream defer_cleanup detect
    device_array device_array_like devicearray devices driver eq_sync event
    event_elapsed_time external_stream ffs fma from_cuda_array_interface get_current_device
    gpus grid gridDim gridsize guvectorize implementation install is_available is_cuda_array
    is_float16_supported is_supported_version jit laneid lanemask_lt legacy_default_stream
    list_devices local managed_array mapped mapped_array mapped_array_like match_all_sync
    match_any_sync nanosleep open_ipc_array per_thread_default_stream pinned pinned_array
    pinned_array_like popc profile_start profile_stop profiling reduce require_context
    runtime select_device selp set_memory_manager shared shfl_down_sync shfl_sync
    shfl_up_sync shfl_xor_sync stream synchronize syncthreads syncthreads_and
    syncthreads_count syncthreads_or syncwarp threadIdx threadfence threadfence_block
    threadfence_system to_device vectorize warpsize
    HAS_NUMBA KernelRuntimeError MemoryInfo bfloat16 compile_all is_bfloat16_supported
    is_fp8_supported ldca ldcg ldcs ldcv ldlu literal_unroll stcg stcs stwb stwt"""
CUDA_VECTORS = [
    f"{element}{length}"
    for length in (1, 2, 3, 4)
    for integer in (
        "char",
        "short",
        "int",
        "long",
        "longlong",
        "int8x",
        "int16x",
        "int32x",
        "int64x",
    )
    for element in (integer, f"u{integer}", "float", "double", "float32x", "float64x")
]


def check(module, names):
    assert set(module.__all__) == set(names)
    assert [name for name in names if not hasattr(module, name)] == []


@pytest.mark.parametrize("name", MODULES)
def test_the_names_of_a_module(name):
    check(importlib.import_module(name), MODULES[name].split())


@pytest.mark.parametrize("name", MEMBERS)
def test_the_members_of_a_class(name):
    members = {member for member in dir(pkgutil.resolve_name(name)) if not member.startswith("_")}
    assert members == set(MEMBERS[name].split())


@pytest.mark.parametrize("name", NAMESPACES)
def test_the_names_for_kernels(name):
    check(getattr(nv, name), NAMESPACES[name].split())


def test_the_names_of_the_drop_in():
    check(nv.cuda, CUDA.split() + CUDA_VECTORS)


@pytest.mark.parametrize("name", MODULES)
def test_the_api_page_has_every_name(name):
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    if f".. automodule:: {name}\n" not in page:
        assert set(MODULES[name].split()) <= set(re.findall(r"\w+", page))
