"""NumPy's two kinds of generator. They differ in their names alone."""

from __future__ import annotations

from collections.abc import Mapping

from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.numpy.array import ndarray
from numba_vulkan.numpy.random.counters import Philox, Seed, Size
from numba_vulkan.numpy.random.sampling import Sampling


class Generator(Sampling):
    def __init__(self, bit_generator: Philox) -> None:
        if not isinstance(bit_generator, Philox):
            raise TypeError(
                "a Generator on the device needs this module's Philox. Use default_rng."
            )
        self.bit_generator = bit_generator

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = int,
        endpoint: bool = False,
    ) -> ndarray:
        return self._integers(low, high, size, dtype, endpoint)

    def spawn(self, n_children: int) -> list[Generator]:
        return [Generator(child) for child in self.bit_generator.spawn(n_children)]


class RandomState(Sampling):
    def __init__(self, seed: Seed | Philox = None) -> None:
        self.bit_generator = seed if isinstance(seed, Philox) else Philox(seed)

    def seed(self, seed: Seed = None) -> None:
        self.bit_generator = Philox(seed)

    def get_state(self) -> dict[str, str | int]:
        return self.bit_generator.state

    def set_state(self, state: Mapping[str, str | int]) -> None:
        self.bit_generator.state = state

    def rand(self, *size: int, dtype: DTypeLike = float) -> ndarray:
        return self.random(size, dtype)

    def randn(self, *size: int, dtype: DTypeLike = float) -> ndarray:
        return self.standard_normal(size, dtype)

    def random_sample(self, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        return self.random(size, dtype)

    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = int,
    ) -> ndarray:
        return self._integers(low, high, size, dtype, endpoint=False)

    def random_integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None
    ) -> ndarray:
        low, high = (1, low) if high is None else (low, high)
        return self._integers(low, high, size, int, endpoint=True)


def default_rng(seed: Seed | Philox | Generator | RandomState = None) -> Generator:
    """A generator that draws on the device. Without a seed, the system gives one."""
    if isinstance(seed, Generator):
        return seed
    return Generator(
        seed.bit_generator if isinstance(seed, RandomState) else RandomState(seed).bit_generator
    )
