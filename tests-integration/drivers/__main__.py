"""Try other vendors' drivers, with no hardware. With no name, every route is taken.

The routes that only compile work on the kernels of the last run of the tests with
``-p drivers.corpus``, and make that run if there has been none.
"""

import argparse
import functools
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

from drivers import corpus, windows
from drivers.building import build
from drivers.compilers import VENDORS, prepare
from drivers.unpacking import swiftshader

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
KERNEL_TESTS = "packages/numba-vulkan"
#: What a quick run tests on SwiftShader.
QUICK_TESTS = ["export", "kernel_convergence", "cuda_small_devices"]
#: How many random programs a full run compares with the CPU, where a route executes them.
PROGRAMS = 200


def run(*command, **environment):
    """Whether the command succeeds."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    variables["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(HERE.parent), os.getenv("PYTHONPATH")])
    )
    return subprocess.run(command, env=variables, cwd=ROOT).returncode == 0


def pytest(*arguments, **environment):
    options = "-q", "--numprocesses=logical", "--dist=loadfile"
    return run(sys.executable, "-m", "pytest", *options, *arguments, **environment)


def need_corpus():
    if not any(corpus.FOLDER.glob("*")) and not pytest("-p", "drivers.corpus", KERNEL_TESTS):
        sys.exit("drivers: the tests whose kernels are to be compiled fail.")


def compile_only(vendor, quick):
    need_corpus()
    prepare(vendor)
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        gpus = vendor.gpus[: 1 if quick else None]
        jobs = [(vendor, gpu, quick, part, cores) for gpu in gpus for part in range(cores)]
        return all(pool.starmap(build, jobs, chunksize=1))


def on_swiftshader(quick):
    files = [f"{KERNEL_TESTS}/tests/test_{name}.py" for name in QUICK_TESTS if quick]
    programs = sys.executable, HERE.parent / "differential.py", "0", str(PROGRAMS)
    driver = {"VK_DRIVER_FILES": swiftshader()}
    return pytest(*files, **driver) & (quick or run(*programs, **driver))


def through_metal(quick):
    need_corpus()
    module = sys.executable, "-m", "drivers.metal"
    return run(*module, "translate", *["--quick"] * quick) & run(
        *module, "compare", "0", str(10 if quick else PROGRAMS)
    )


def on_windows(quick):
    windows.prepare()
    if not windows.python("-m", "numba_vulkan", "doctor", *["--thorough"] * (not quick)):
        return False
    runtime = "packages/nv-runtime"
    caches = [path.relative_to(ROOT) for path in ROOT.glob(f"{KERNEL_TESTS}/tests/test_*cache*.py")]
    chosen = "-k", windows.BEYOND_WINE, runtime, "packages/nv-autotune", *caches
    tests = "-m", "pytest", "-q", *chosen
    return quick or (
        windows.python("examples/demo.py")
        and pytest(runtime, NV_TEST_MODULES=windows.MODULES)
        and windows.python(*tests)
    )


ROUTES = {
    "swiftshader": on_swiftshader,
    **{name: functools.partial(compile_only, vendor) for name, vendor in VENDORS.items()},
    "metal": through_metal,
    "windows": on_windows,
}


def main():
    parser = argparse.ArgumentParser("./dev drivers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ROUTES))
    parser.add_argument("--quick", action="store_true", help="one GPU of each vendor, and a sample")
    options = parser.parse_args()
    if unknown := set(options.names) - ROUTES.keys():
        parser.error(f"there is no route {min(unknown)!r}")
    failed = [name for name in options.names or ROUTES if not ROUTES[name](options.quick)]
    sys.exit(f"drivers: failed on {', '.join(failed)}" if failed else 0)


main()
