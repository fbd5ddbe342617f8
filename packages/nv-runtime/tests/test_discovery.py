import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.devices import discovery
from nv_runtime.memory.allocation import ON_DEVICE, ON_HOST, STAGING
from nv_runtime.vulkan import clocks, loader
from nv_runtime.vulkan.adapter import CACHED, COHERENT, DEVICE_LOCAL, VISIBLE, choose_family
from nv_runtime.vulkan.instance import get_instance
from runtime_rig import AFFINE, SAXPY, glsl, run_python


def test_a_device_is_found_by_index_or_part_of_its_name(monkeypatch):
    first = rt.list_devices()[0]
    assert rt.find_device(0) == rt.find_device("0") == rt.find_device(first) == first
    assert rt.find_device(first.name[1:].upper()).name == first.name
    monkeypatch.setenv("NV_RUNTIME_DEVICE", "no such card")
    with pytest.raises(rt.NoDeviceError, match=r"matches 'no such card'\. The devices are 0: "):
        rt.open_device()
    with pytest.raises(rt.NoDeviceError, match="matches 99"):
        rt.find_device(99)


def test_the_default_is_a_discrete_gpu(monkeypatch):
    real = rt.list_devices()[0]
    kinds = {"llvmpipe": "cpu", "Intel Xe": "integrated", "RTX 4090": "discrete"}
    devices = [
        dataclasses.replace(real, index=index, name=name, kind=kind)
        for index, (name, kind) in enumerate(kinds.items())
    ]
    monkeypatch.delenv("NV_RUNTIME_DEVICE", raising=False)
    monkeypatch.setattr(discovery, "list_devices", lambda: devices)
    assert rt.find_device().name == rt.find_device("4090").name == "RTX 4090"
    assert rt.find_device("e").name == "Intel Xe"


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("NV_RUNTIME_LOADER", "found no Vulkan loader"), ("VK_DRIVER_FILES", "found no Vulkan d")],
)
def test_a_missing_loader_or_driver_says_what_to_install(tmp_path, variable, expected):
    script = """
        rt.Features()
        for attempt in range(2):
            try:
                rt.open_device()
            except rt.NoDeviceError as error:
                print(error)
    """
    lines = run_python(script, **{variable: str(tmp_path / "absent")}).stdout.splitlines()
    assert [line.startswith(expected) and "Install" in line for line in lines] == [True, True]


def test_a_driver_that_is_too_old_is_named_with_its_version(monkeypatch):
    instance = get_instance()
    describe = instance.vk.vkGetPhysicalDeviceProperties

    def as_old(handle, properties):
        describe(handle, properties)
        properties.apiVersion = 1 << 22 | 1 << 12

    monkeypatch.setattr(instance.vk, "vkGetPhysicalDeviceProperties", as_old)
    with pytest.raises(rt.NoDeviceError, match=r"has Vulkan 1\.1, and 1\.2 is needed.* Install"):
        discovery._survey.__wrapped__(instance)


def test_a_device_with_no_memory_of_its_own_is_passed_over_and_named(monkeypatch):
    instance, real = get_instance(), rt.list_devices()[0]
    describe, listed = instance.vk.vkGetPhysicalDeviceMemoryProperties, instance.vk.enumerate
    bare, handles = [True], [real._adapter.handle]

    def enumerate_ours(name, *arguments):
        return handles if name == "vkEnumeratePhysicalDevices" else listed(name, *arguments)

    def first_without(handle, memory):
        describe(handle, memory)
        if bare and bare.pop():
            for kind in memory.memoryTypes:
                kind.propertyFlags &= ~DEVICE_LOCAL
            for heap in memory.memoryHeaps:
                heap.flags = 0

    monkeypatch.setattr(instance.vk, "enumerate", enumerate_ours)
    monkeypatch.setattr(instance.vk, "vkGetPhysicalDeviceMemoryProperties", first_without)
    with pytest.raises(rt.NoDeviceError) as refusal:
        discovery._survey.__wrapped__(instance)
    assert f"{real.name} is of no use: it reports no memory of its own" in str(refusal.value)
    bare, handles = [True], 2 * handles
    assert discovery._survey.__wrapped__(instance) == (real,)


@pytest.mark.parametrize(
    ("platform", "name", "advice"),
    [
        ("win32", "vulkan-1.dll", "vendor"),
        ("darwin", "/opt/homebrew/lib/libvulkan.1.dylib", "brew"),
    ],
)
def test_other_systems_try_their_own_loader(monkeypatch, platform, name, advice):
    def dlopen(name, flags):
        raise OSError(name)

    monkeypatch.delenv("NV_RUNTIME_LOADER", raising=False)
    monkeypatch.setattr(loader, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(loader, "ffi", SimpleNamespace(dlopen=dlopen))
    with pytest.raises(rt.NoDeviceError, match=f"{name}.*{advice}"):
        loader.open_library()


def test_a_mask_only_takes_away():
    full = rt.Features(
        float64=True,
        int64=True,
        int64_atomics=True,
        float_atomic_add=frozenset({32, 64}),
        subgroup_size=32,
        subgroup_sizes=frozenset({32, 64}),
    )
    masked = full.masked(
        float64=False, int64=False, float16=True, max_groups=(10, 10**9, 1), subgroup_size=16
    )
    assert masked == rt.Features(
        float_atomic_add=frozenset({32}),
        subgroup_size=32,
        subgroup_sizes=frozenset({32, 64}),
        max_groups=(10, 65535, 1),
    )
    assert full.masked(subgroup_size=64).subgroup_size == 64
    assert hash(full.masked()) == hash(full)
    with pytest.raises(rt.ArgumentError, match="no feature is called 'doubles'"):
        full.masked(doubles=False)


@pytest.mark.parametrize("profile", rt.PROFILES)
def test_each_profile_runs_kernels_and_copies(monkeypatch, profile):
    monkeypatch.setenv("NV_RUNTIME_PROFILE", profile)
    with rt.open_device() as device:
        assert device.features == device.info.features.masked(**rt.PROFILES[profile])
        x = np.arange(3001, dtype=np.uint32)
        buffer, stream = device.to_buffer(x), device.stream(blocking=True)
        affine = device.pipeline(glsl(AFFINE))
        with stream.timer() as timer:
            stream.launch(affine, 4, affine.pack(x=buffer, a=3, b=1, n=x.size))
        np.testing.assert_array_equal(buffer.read(np.uint32), 3 * x + 1)
        assert timer.seconds > 0
        y = np.ones(5, np.float32)
        device.pipeline(glsl(SAXPY)).run(1, y.copy(), y, a=2)
        assert y.tolist() == [3] * 5


def test_an_unknown_profile_is_refused(monkeypatch):
    monkeypatch.setenv("NV_RUNTIME_PROFILE", "voodoo")
    with pytest.raises(rt.ArgumentError, match="the profiles are minimum, amd"):
        rt.open_device()


LOCAL, SHOWN = DEVICE_LOCAL, VISIBLE | COHERENT
AMD_UNCACHED, LAZY = 0xC0, 0x10
#: (flags, heap) of each type, heap sizes in GiB, and the right types for device, host and staging.
MEMORY = {
    "nvidia": (
        [(0, 1), (LOCAL, 0), (SHOWN, 1), (SHOWN | CACHED, 1), (LOCAL | SHOWN, 2)],
        [80, 64, 0.25],
        (1, 3, 3),
    ),
    "amd": (
        [
            (LOCAL | AMD_UNCACHED, 0),
            (LOCAL | SHOWN, 2),
            (LOCAL, 0),
            (SHOWN, 1),
            (SHOWN | CACHED, 1),
        ],
        [16, 32, 0.25],
        (2, 4, 4),
    ),
    "intel": ([(LOCAL, 0), (LOCAL | SHOWN, 0), (LOCAL | SHOWN | CACHED, 0)], [12], (0, 2, 2)),
    "apple": ([(LOCAL, 0), (LOCAL | SHOWN | CACHED, 0), (LOCAL | LAZY, 0)], [16], (0, 1, 1)),
    "mali": (
        [(LOCAL | SHOWN, 0), (LOCAL | VISIBLE | CACHED, 0), (LOCAL | LAZY, 0)],
        [4],
        (0, 0, 1),
    ),
}


@pytest.mark.parametrize("vendor", MEMORY)
def test_memory_types_are_chosen_well_from_each_vendors_kind_of_list(vendor):
    types, heaps, expected = MEMORY[vendor]
    assert tuple(p.choose(types, heaps, -1) for p in (ON_DEVICE, ON_HOST, STAGING)) == expected


def test_a_memory_type_that_the_buffer_cannot_use_is_passed_over():
    types, heaps, _ = MEMORY["nvidia"]
    assert ON_HOST.choose(types, heaps, 0b10111) == 2
    with pytest.raises(rt.FeatureError):
        ON_HOST.choose(types, heaps, 0b00011)


def test_the_queue_family_computes_and_has_the_most_queues():
    graphics, compute, transfer = 1, 2, 4
    assert choose_family([(graphics | compute, 1, 64), (compute, 4, 64), (transfer, 8, 64)]) == 1
    assert choose_family([(graphics | compute, 16, 64), (transfer, 2, 64), (compute, 8, 64)]) == 2
    assert choose_family([(compute, 8, 0), (graphics | compute, 1, 36)]) == 1
    assert choose_family([(graphics, 1, 64), (transfer, 2, 64)]) is None


class FakeCuda:
    """Two cards, whose UUIDs are 16 times their ordinal."""

    def __init__(self):
        self.references = [0, 0]

    def cuInit(self, flags):
        return 0

    def cuDeviceGetCount(self, count):
        count[0] = 2

    def cuDeviceGet(self, card, ordinal):
        card[0] = ordinal

    def cuDeviceGetUuid(self, uuid, card):
        uuid.raw = bytes([card.value] * 16)

    def cuDevicePrimaryCtxRetain(self, context, card):
        self.references[card.value] += 1

    def cuDevicePrimaryCtxRelease(self, card):
        self.references[card.value] -= 1


@pytest.mark.parametrize(
    ("switch", "card", "held"), [("1", 1, [0, 1]), ("1", 7, [0, 0]), ("0", 1, [0, 0])]
)
def test_clocks_are_held_on_the_matching_card_until_released(monkeypatch, switch, card, held):
    cuda = FakeCuda()
    monkeypatch.setenv("NV_RUNTIME_HOLD_CLOCKS", switch)
    monkeypatch.setattr(clocks, "_load_cuda", lambda: cuda)
    hold = clocks.ClockHold(bytes([card] * 16))
    if hold._thread.is_alive():
        hold._thread.join()
    assert cuda.references == held
    hold.release()
    hold.release()
    assert cuda.references == [0, 0]
