"""What the tuner needs from a GPU library, and the libraries that it knows."""

from nv_autotune.backends.cuda import CupyBackend, NumbaCudaBackend
from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.markers import MARKER
from nv_autotune.backends.opencl import OpenCLBackend
from nv_autotune.backends.protocol import FLUSH_BYTES, Backend, Identity
from nv_autotune.backends.pytorch import TorchBackend
from nv_autotune.backends.registry import register_backend
from nv_autotune.backends.tolerance import Tolerance

__all__ = [
    "FLUSH_BYTES",
    "MARKER",
    "Backend",
    "CupyBackend",
    "HostBackend",
    "Identity",
    "NumbaCudaBackend",
    "OpenCLBackend",
    "Tolerance",
    "TorchBackend",
    "register_backend",
]
