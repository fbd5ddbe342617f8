"""The version that programs ask numba.cuda's runtime for."""

from __future__ import annotations

__all__ = ["get_version", "runtime"]


class Runtime:
    supported_versions = ((12, 0),)

    def get_version(self) -> tuple[int, int]:
        """The release of CUDA whose API this stands in for."""
        return self.supported_versions[-1]

    def is_supported_version(self) -> bool:
        return True


runtime = Runtime()
get_version = runtime.get_version
