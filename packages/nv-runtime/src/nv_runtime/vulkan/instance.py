"""The process's one Vulkan instance."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import warnings
from typing import Any

from nv_runtime.errors import ForkError, NoDeviceError, OutOfMemoryError, VulkanError
from nv_runtime.vulkan import diagnostics, moltenvk
from nv_runtime.vulkan.loader import (
    NULL,
    VK,
    Functions,
    chain,
    ffi,
    install_advice,
    open_library,
    strings,
    struct,
    text,
)

#: The newest version of Vulkan whose rules the runtime follows.
API_VERSION = (1, 3)
VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"

FORKED = (
    "Vulkan was used before this process was forked, and drivers do not survive a fork. Start "
    "workers with the 'spawn' method: multiprocessing.get_context('spawn')."
)


class Instance:
    """A ``VkInstance``. It lives as long as the process: some drivers cannot be loaded twice."""

    def __init__(self) -> None:
        if sys.platform == "darwin":
            moltenvk.prepare_environment()
        self._library = open_library()
        lookup = self._library.vkGetInstanceProcAddr
        loader = Functions(lookup, NULL)
        #: The patch version of the validation layer, if it is in use.
        self.layer_patch = validation_layer_patch(loader) if diagnostics.wants_layers() else None
        self.validated = self.layer_patch is not None
        if diagnostics.wants_layers() and not self.validated:
            warnings.warn(
                f"NV_RUNTIME_VALIDATE is set, but {VALIDATION_LAYER} is not installed.",
                stacklevel=2,
            )
        self.handle = self._create(loader)
        self.vk = Functions(lookup, self.handle)
        if self.validated:
            self._listen()

    def _create(self, loader: Functions) -> Any:
        offered = loader.enumerate(
            "vkEnumerateInstanceExtensionProperties", "VkExtensionProperties", NULL
        )
        names = {text(item.extensionName) for item in offered}
        extensions, layers, flags, extras = [], [], 0, []
        # Without this the loader hides drivers that are not fully conformant, such as MoltenVK.
        if "VK_KHR_portability_enumeration" in names:
            extensions.append("VK_KHR_portability_enumeration")
            flags = VK.INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
        if sys.platform == "darwin" and moltenvk.EXTENSION in names:
            extensions.append(moltenvk.EXTENSION)
            extras.append(moltenvk.instance_settings())
        if self.validated:
            layers.append(VALIDATION_LAYER)
            extensions += ["VK_EXT_debug_utils", "VK_EXT_validation_features"]
            wanted = [VK.VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT]
            extras.append(
                struct(
                    "ValidationFeaturesEXT",
                    enabledValidationFeatureCount=len(wanted),
                    pEnabledValidationFeatures=ffi.new("VkValidationFeatureEnableEXT[]", wanted),
                )
            )
        application = struct(
            "ApplicationInfo",
            pEngineName=ffi.new("char[]", b"nv-runtime"),
            apiVersion=API_VERSION[0] << 22 | API_VERSION[1] << 12,
        )
        info = struct(
            "InstanceCreateInfo",
            flags=flags,
            pApplicationInfo=application,
            enabledLayerCount=len(layers),
            ppEnabledLayerNames=strings(layers),
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=strings(extensions),
        )
        handle = ffi.new("VkInstance*")
        try:
            loader.call("vkCreateInstance", chain(info, *extras), NULL, handle)
        except OutOfMemoryError:
            raise
        except VulkanError as error:
            raise NoDeviceError(f"found no Vulkan driver: {error} {install_advice()}") from None
        return handle[0]

    def _listen(self) -> None:
        def receive(severity: int, kind: int, data: Any, user: Any) -> int:
            diagnostics.report(text(data.pMessage))
            return 0

        self._receiver = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", receive)
        info = struct(
            "DebugUtilsMessengerCreateInfoEXT",
            messageSeverity=VK.DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
            | VK.DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=VK.DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
            | VK.DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
            pfnUserCallback=self._receiver,
        )
        messenger = ffi.new("VkDebugUtilsMessengerEXT*")
        self.vk.call("vkCreateDebugUtilsMessengerEXT", self.handle, info, NULL, messenger)


def validation_layer_patch(loader: Functions) -> int | None:
    """The patch version of the installed validation layer, which counts up across all versions."""
    for layer in loader.enumerate("vkEnumerateInstanceLayerProperties", "VkLayerProperties"):
        if text(layer.layerName) == VALIDATION_LAYER:
            return int(layer.specVersion & 4095)
    return None


_lock = threading.Lock()
_instance: Instance | None = None
_creator: int | None = None


def get_instance() -> Instance:
    global _instance, _creator
    if _creator not in (None, os.getpid()):
        raise ForkError(FORKED)
    with _lock:
        if _instance is None:
            _creator = os.getpid()
            _instance = Instance()
        return _instance


def _skip_exit_handlers() -> None:
    """In a forked child, end the process once Python has, and before the driver's handlers run.

    NVIDIA's crash there, and the parent can then hang.
    """
    if _creator is None:
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        # The last to be registered runs first, and on_exit passes the status.
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_skip_exit_handlers)
