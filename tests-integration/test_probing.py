"""The probes' findings agree with what the device does, and are remembered."""

import dataclasses
import itertools
import math
import random
import sys
import threading
from fractions import Fraction

import numpy as np
import pytest

import nv_runtime
from numba_vulkan.device import devices, fault_probes, float_probe, idle_probe, probing


@pytest.fixture
def probes(tmp_path, monkeypatch):
    """Gives the findings a folder of their own, and counts the probes that run."""
    monkeypatch.setenv("NUMBA_VULKAN_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("NUMBA_VULKAN_CACHE", raising=False)
    runs, probe = [], probing._probe
    monkeypatch.setattr(probing, "_probe", lambda *args: runs.append(1) or probe(*args))
    return runs


def features_of_new_device(**mask):
    with nv_runtime.open_device(mask=mask) as device:
        return probing.features_of(device)


def test_a_second_device_reads_the_findings_from_disk(probes):
    assert features_of_new_device() == features_of_new_device()
    assert len(probes) == 1


def test_damaged_findings_are_probed_again(probes, tmp_path):
    first = features_of_new_device()
    (file,) = (tmp_path / "devices").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert features_of_new_device() == first
    assert len(probes) == 2


def test_nothing_is_stored_with_the_cache_off(probes, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE", "0")
    features_of_new_device()
    assert list(tmp_path.iterdir()) == []


def test_a_device_without_float64_has_findings_of_its_own(probes):
    features_of_new_device()
    found = features_of_new_device(float64=False, int64=False)
    assert 64 not in found.exact_division | found.fused_multiply_add


def test_a_gpus_probes_are_compiled_while_it_opens_and_only_if_they_will_run(probes):
    def compiled():
        return [each.cache_info().misses for each in shaders]

    info = dataclasses.replace(nv_runtime.find_device(), kind="discrete")
    shaders = probing._shader, fault_probes.shader_for
    for expected in [1, 1], [0, 0]:
        for each in shaders:
            each.cache_clear()
        with devices._opened(info) as device:
            assert "numba_vulkan probes" not in [thread.name for thread in threading.enumerate()]
            assert compiled() == expected
            probing.features_of(device)
            assert compiled() == expected
    assert len(probes) == 1


def test_only_old_llvmpipe_caps_loops_and_misreads_signs(probes):
    info = nv_runtime.find_device()
    old = "llvmpipe" in info.name and "Mesa 22." in info.driver
    found = features_of_new_device()
    if not old and "llvmpipe" in info.name and "Mesa 26." not in info.driver:
        pytest.skip("nothing is known of this release of llvmpipe")
    assert found.caps_loops == old
    with nv_runtime.open_device(mask={"misreads_signs": False}) as device:
        assert probing.features_of(device).misreads_signs == old


def test_one_wrong_bit_is_not_exact(probes, monkeypatch):
    run_shader = probing.run_shader

    def with_errors(*args):
        results = run_shader(*args)
        for singles in (rows for rows in results if rows.dtype == np.float32 and len(rows) > 300):
            singles[300, [0, 4]] = np.nextafter(singles[300, [0, 4]], np.float32(np.inf))
        return results

    monkeypatch.setattr(probing, "run_shader", with_errors)
    found = features_of_new_device()
    assert 32 not in found.exact_division | found.fused_multiply_add


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        ("kept", "forgets_loads"),
        ("seen", "forgets_loads"),
        ("rounded", "misrounds_unsigned"),
        ("negated", "breaks_idioms"),
        ("sign", "misreads_signs"),
    ],
)
def test_a_fault_is_found_on_a_driver_that_is_not_known_for_it(result, fault):
    with nv_runtime.open_device() as device:
        known = probing.features_of(device)
        unknown = dataclasses.replace(known, **{fault: False})

        def run(shader, rows):
            (found,) = probing.run_shader(device, shader, fault_probes.THREADS, [rows])
            found[77, 4 + fault_probes._RESULTS.index(result)] += 1
            return found

        assert fault_probes.faults_shown(unknown, run)[fault]


@pytest.mark.parametrize(
    ("wrong_runs", "fault"), [(1, "scatters_lanes"), (2, "misreports_subgroups")]
)
def test_subgroups_are_given_up_if_numbering_by_them_does_not_help(wrong_runs, fault):
    with nv_runtime.open_device() as device:
        known, runs = probing.features_of(device), itertools.count()

        def run(shader, rows):
            (found,) = probing.run_shader(device, shader, fault_probes.THREADS, [rows])
            found[77, 4 + fault_probes._RESULTS.index("first")] += next(runs) < wrong_runs
            return found

        shown = fault_probes.faults_shown(known, run)
        assert [name for name in ("scatters_lanes", "misreports_subgroups") if shown.get(name)] == [
            fault
        ]


@pytest.mark.parametrize("result", [None, "lost", "is_nan", "plus_zero"])
def test_forced_fast_math_is_found(result):
    with nv_runtime.open_device() as device:
        known = probing.features_of(device)

        def run(shader, rows):
            (found,) = probing.run_shader(device, shader, fault_probes.THREADS, [rows])
            if result:
                found[:, 3 + float_probe._RESULTS.index(result)] = 0
            return found

        is_promised = result == "lost" or (result is not None and 32 in known.preserve_specials)
        assert float_probe.forces_fast_math(known, run) == is_promised


@pytest.mark.needs("is_cpu", "host_import")
@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not tell which pages were read")
def test_an_idle_load_is_seen_as_a_wanted_one_is():
    with nv_runtime.open_device() as device:
        features = probing.features_of(device)

        def run(shader, words):
            probing.run_shader(device, shader, fault_probes.THREADS, [words])

        assert idle_probe.loads_idly(device, features, run, wish=1)
        assert idle_probe.loads_idly(device, features, run) == device.features.loads_idly


@pytest.mark.parametrize("bits", [24, 53])
def test_hard_cases_lie_next_to_midpoints(bits):
    def miss(x):
        """The distance from `x` to a midpoint between floats, in ulp."""
        x *= Fraction(2) ** (bits - int(x * 2**bits).bit_length() + bits)
        return abs(x % 1 - Fraction(1, 2))

    for x, y in itertools.islice(probing.hard_quotients(bits, random.Random(0)), 50):
        assert x.bit_length() <= bits and miss(Fraction(x, y)) < 2.0 ** (3 - bits)
    for x in itertools.islice(probing.hard_roots(bits), 50):
        assert miss(Fraction(math.isqrt(x << 400), 2**200)) < 2.0 ** (8 - bits)
