"""A pytest plugin that keeps every kernel that the tests compile, to compile it again for others.

Run the tests with ``-p drivers.corpus``. What is kept is the optimised LLVM IR, which knows nothing
of the device, and the options of its launch.
"""

import dataclasses
import hashlib
import os
import pickle

import pytest

import nv_compiler
from drivers.unpacking import HOME
from nv_compiler import pipeline

FOLDER = HOME / "corpus"
#: A quick run takes the kernels of the tests whose files start so.
_QUICK = ("test_cuda_", "test_kernel_atomics", "test_array_reductions", "test_algorithms_order")


@dataclasses.dataclass(frozen=True)
class Sample:
    test: str
    text: str
    entry: str
    options: nv_compiler.Options

    def compile(self, features, **changes):
        options = dataclasses.replace(self.options, soft_floats=True, **changes)
        return pipeline.compile_optimised(self.text, self.entry, features, options)


def samples(quick=False):
    kept = (pickle.loads(path.read_bytes()) for path in sorted(FOLDER.glob("*.pickle")))
    return [sample for sample in kept if not quick or sample.test.startswith(_QUICK)]


@pytest.fixture(autouse=True, scope="session")
def _keep_kernels(tmp_path_factory):
    compile = pipeline.compile_optimised

    def compile_and_keep(text, entry, features, options):
        shader = compile(text, entry, features, options)
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition("/")[2].partition(" ")[0]
        name = hashlib.sha256(repr((text, options)).encode()).hexdigest()[:24]
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(Sample(test, text, entry, options)))
        return shader

    FOLDER.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "compile_optimised", compile_and_keep)
        # A kernel that is loaded from the disk would be missed.
        patch.setenv("NUMBA_VULKAN_CACHE_DIR", str(tmp_path_factory.mktemp("corpus")))
        yield
