"""What ``array.flags`` gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numba_vulkan.numpy import views

if TYPE_CHECKING:
    from numba_vulkan.numpy.array import ndarray

_LETTERS = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
}


class Flags:
    def __init__(self, array: ndarray) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return views.is_contiguous(self._array._form, "C")

    @property
    def f_contiguous(self) -> bool:
        return views.is_contiguous(self._array._form, "F")

    contiguous, fortran = c_contiguous, f_contiguous

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def aligned(self) -> bool:
        form = self._array._form
        steps = (step for n, step in zip(form.shape, form.strides, strict=True) if n > 1)
        return form.aligned and not any(step % form.dtype.alignment for step in steps)

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        if value and array.base is not None and not array.base._writeable:
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        array._writeable = bool(value)
        array._forget()

    def __getitem__(self, key: str) -> bool:
        name = _LETTERS.get(key, key.lower())
        if not isinstance(getattr(Flags, name, None), property):
            raise KeyError(f"Unknown flag {key!r}")
        return getattr(self, name)

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"Unknown flag {key!r}")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in _LETTERS.values())
