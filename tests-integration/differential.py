"""Compare random kernels on the default device with CPU Numba.

    python tests-integration/differential.py FIRST_SEED COUNT [--jobs N] [--all-settings]

Each program that differs is printed, cut down to the statements that matter. The exit status is 1
if there was one.
"""

import argparse
import functools
import multiprocessing
import os
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace

import numpy as np

from differential_targets import SETTINGS, device_runner, on_cpu
from random_programs import PARAMETERS, generate, without_one


@dataclass(frozen=True)
class Difference:
    setting: str
    #: "result", or the name of the exception that the device's side raised.
    kind: str
    detail: str


def _unlike(found, expected):
    for name, ours, theirs in zip(PARAMETERS.split(", "), found, expected, strict=True):
        same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs))
        wrong = np.argwhere(~(same | np.isnan(ours) & np.isnan(theirs)))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            return (
                f"{name}{list(at)} is {ours[at]!r}, not {theirs[at]!r}; {len(wrong)} cells differ"
            )
    return None


def compare(program, settings):
    """The first difference under any of the settings, or None."""
    expected, run = on_cpu(program), device_runner(program)
    for setting in settings:
        try:
            detail = _unlike(run(setting), expected)
        except Exception as error:
            return Difference(setting, type(error).__name__, traceback.format_exc(-4)[-2500:])
        if detail:
            return Difference(setting, "result", detail)
    return None


def reduce(program, difference, seconds):
    """Leave out statements for as long as the same kind of difference stays, or time runs out."""
    deadline, position = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        candidates = list(without_one(program.functions))
        if position >= len(candidates):
            break
        smaller = replace(program, functions=candidates[position])
        found = compare(smaller, [difference.setting])
        if found and found.kind == difference.kind:
            program, difference = smaller, found
        else:
            position += 1
    return program, difference


def settings_for(seed):
    """The plain setting, and each of the others in turn."""
    plain, *others = SETTINGS
    return [plain, others[seed % len(others)]]


def report(seed, all_settings=False, reduce_seconds=0):
    """What is wrong with one program, or None."""
    program = generate(seed)
    difference = compare(program, SETTINGS if all_settings else settings_for(seed))
    if difference is None:
        return None
    program, difference = reduce(program, difference, reduce_seconds)
    facts = {name: value for name, value in vars(program).items() if name != "functions"}
    return (
        f"{difference.setting}, {difference.kind}: {difference.detail}\n{facts}\n{program.source}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--all-settings", action="store_true", help="not just two for each program")
    parser.add_argument("--reduce", type=float, default=30, metavar="SECONDS", help="for each")
    options = parser.parse_args()
    # The oracle compiles faster without LLVM's optimiser, and shares no fault of it with us.
    os.environ["NUMBA_OPT"] = "0"
    check = functools.partial(
        report, all_settings=options.all_settings, reduce_seconds=options.reduce
    )
    seeds, differing = range(options.first, options.first + options.count), 0
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for done, future in enumerate(as_completed(pool.submit(check, seed) for seed in seeds), 1):
            if text := future.result():
                differing += 1
                print(text)
            if text or done % 20 == 0 or done == options.count:
                print(f"{done} programs compared, {differing} differ", flush=True)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
