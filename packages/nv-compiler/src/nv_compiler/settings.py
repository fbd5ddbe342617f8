"""The compiler's environment variables. Each is read anew whenever it is asked for."""

import os

_NO = ("", "0", "false", "no", "off")


def verifies() -> bool:
    """Whether the IR is checked after every pass."""
    return os.environ.get("NV_COMPILER_VERIFY", "").strip().lower() not in _NO


def dumped_passes() -> frozenset[str]:
    """The names of the passes after which the IR is printed."""
    text = os.environ.get("NV_COMPILER_DUMP", "").strip().lower()
    return frozenset(() if text in _NO else text.replace(",", " ").split())
