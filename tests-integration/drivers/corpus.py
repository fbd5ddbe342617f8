"""A pytest plugin that keeps every kernel that the tests compile, to compile it again for others.

Run the tests with ``-p drivers.corpus``. What is kept is its LLVM IR before and after
optimisation, which knows nothing of the device, and the options of its launch.
"""

import dataclasses
import hashlib
import os
import pickle

import pytest

import nv_compiler
from drivers.unpacking import HOME
from nv_compiler import pipeline
from nv_compiler.front.prelude import ENTRY

FOLDER = HOME / "corpus"
#: A quick run takes the kernels of the tests whose files start so.
_QUICK = ("test_cuda_", "test_kernel_atomics", "test_array_reductions", "test_algorithms_order")


@dataclasses.dataclass(frozen=True)
class Sample:
    test: str
    sources: tuple[str | bytes, ...]
    entry: str
    optimised: str
    options: nv_compiler.Options
    checked: bool

    def compile(self, features, **changes):
        options = dataclasses.replace(self.options, soft_floats=True, **changes)
        features = dataclasses.replace(features, checked=self.checked)
        if options.frugal:  # LLVM is told of this.
            return nv_compiler.compile_llvm(self.sources, self.entry, features, options)
        return pipeline.compile_optimised(self.optimised, ENTRY, features, options)


def samples(quick=False):
    kept = (pickle.loads(path.read_bytes()) for path in sorted(FOLDER.glob("*.pickle")))
    return [sample for sample in kept if not quick or sample.test.startswith(_QUICK)]


@pytest.fixture(autouse=True, scope="session")
def _keep_kernels(tmp_path_factory):
    optimise = pipeline.optimise

    def optimise_and_keep(sources, entry, options, checked=False):
        text = optimise(sources, entry, options, checked)
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition("/")[2].partition(" ")[0]
        name = hashlib.sha256(repr((text, options)).encode()).hexdigest()[:24]
        sample = Sample(test, tuple(sources), entry, text, options, checked)
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(sample))
        return text

    FOLDER.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "optimise", optimise_and_keep)
        # A kernel that is loaded from the disk would be missed.
        patch.setenv("NUMBA_VULKAN_CACHE_DIR", str(tmp_path_factory.mktemp("corpus")))
        yield
