"""What the runtime asks of MoltenVK and makes of its reports, with this driver standing in."""

import os
from types import SimpleNamespace

import pytest

from nv_runtime.vulkan import instance
from nv_runtime.vulkan.adapter import Adapter
from nv_runtime.vulkan.loader import VK, ffi, text

FAST_MATH = "MVK_CONFIG_FAST_MATH_ENABLED"
APPLE, INTEL = 0x106B, 0x8086


class Loader:
    """Offers one extension, and keeps the settings that an instance is created with."""

    def __init__(self, extension):
        self.extension, self.settings = extension, {}

    def enumerate(self, *arguments):
        return [SimpleNamespace(extensionName=ffi.new("char[]", self.extension))]

    def call(self, name, info, *rest):
        if info.pNext:
            assert text(info.ppEnabledExtensionNames[0]) == "VK_EXT_layer_settings"
            chained = ffi.cast("VkLayerSettingsCreateInfoEXT*", info.pNext)
            assert chained.sType == VK.STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT
            for setting in chained.pSettings[0 : chained.settingCount]:
                key = text(setting.pLayerName), text(setting.pSettingName)
                self.settings[key] = ffi.cast("int32_t*", setting.pValues)[0]


@pytest.mark.parametrize("extension", [b"VK_EXT_layer_settings", b"VK_KHR_surface"])
@pytest.mark.parametrize(
    ("given", "variable", "asked"), [("", "2", 2), ("0", "0", 0), ("1", "1", 2)]
)
def test_fast_math_is_left_to_each_module(monkeypatch, extension, given, variable, asked):
    mac, seen = Loader(extension), []
    library = SimpleNamespace(vkGetInstanceProcAddr=None)
    monkeypatch.setenv(FAST_MATH, given)
    monkeypatch.setattr(instance, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(instance.diagnostics, "wants_layers", lambda: False)
    monkeypatch.setattr(instance, "Functions", lambda *arguments: mac)
    monkeypatch.setattr(
        instance, "open_library", lambda: seen.append(os.environ[FAST_MATH]) or library
    )
    instance.Instance()
    assert seen == [variable]
    assert mac.settings == ({("MoltenVK", FAST_MATH): asked} if b"layer" in extension else {})


@pytest.mark.parametrize(("vendor", "least", "trusted"), [(APPLE, 4, 1), (INTEL, 8, 0), (0, 32, 1)])
def test_subgroups_are_withheld_where_metal_picks_their_width(
    device, monkeypatch, vendor, least, trusted
):
    real = device.info._adapter
    reports = {"driverID": VK.DRIVER_ID_MOLTENVK, "vendorID": vendor, "subgroupSize": 32}
    for name, value in (reports | {"minSubgroupSize": least, "maxSubgroupSize": 32}).items():
        monkeypatch.setattr(real.properties, name, value, raising=False)
    monkeypatch.setattr(Adapter, "controls_subgroup_size", False)
    found = real._describe()
    assert found.through_metal and found.misreports_subgroups != trusted
    assert found.subgroup_sizes == {found.subgroup_size} == {32 if trusted else 1}
    assert bool(found.subgroup_operations) == trusted
