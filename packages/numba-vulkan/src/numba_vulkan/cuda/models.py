"""Where extensions of numba.cuda say how their types are laid out. Kernels use Numba's models."""

from numba.core.datamodel import default_manager as cuda_data_manager
from numba.core.datamodel import models
from numba.core.datamodel.models import *  # noqa: F403
from numba.core.extending import register_model

__all__ = ["cuda_data_manager", "models", "register_model"]
