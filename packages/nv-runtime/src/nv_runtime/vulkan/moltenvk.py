"""Has MoltenVK turn Metal's fast math off for the modules that ask for NaN and signed zeros.

Before 1.4 it ignores their wish by default. Fast math then reorders sums and drops tests for NaN.
"""

from __future__ import annotations

from typing import Any

from nv_runtime.settings import setting, suggest
from nv_runtime.vulkan.loader import VK, ffi, struct

#: From 1.2.7 on, this sets an instance's configuration, whatever the process's is.
EXTENSION = "VK_EXT_layer_settings"
_FAST_MATH = "MVK_CONFIG_FAST_MATH_ENABLED"
_NEVER, _ON_DEMAND = 0, 2


def prepare_environment() -> None:
    """For versions without `EXTENSION`. They read the variable once, when they are first used."""
    suggest(_FAST_MATH, str(_ON_DEMAND))


def instance_settings() -> Any:
    """The structure of `EXTENSION`, to chain to a ``VkInstanceCreateInfo``."""
    wish = _NEVER if setting(_FAST_MATH) == str(_NEVER) else _ON_DEMAND
    fast_math = struct(
        "LayerSettingEXT",
        pLayerName=ffi.new("char[]", b"MoltenVK"),
        pSettingName=ffi.new("char[]", _FAST_MATH.encode()),
        type=VK.LAYER_SETTING_TYPE_INT32_EXT,
        valueCount=1,
        pValues=ffi.new("int32_t*", wish),
    )
    return struct("LayerSettingsCreateInfoEXT", settingCount=1, pSettings=fast_math)
