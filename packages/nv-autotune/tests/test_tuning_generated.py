"""`KernelAutotuner`: its procedure on a scripted device, then OpenCL C on a real one."""

import json
import tempfile

import numpy as np
import pytest

from nv_autotune import (
    KernelAutotuner,
    KernelGenerationError,
    KernelInfos,
    KernelStatistics,
    OpenCLKernelAutotuner,
    TunableKernel,
    TuningError,
    TuningWarning,
)
from tuning_fakes import Clocked

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")


class Script(TunableKernel):
    """Each source says how long it takes and what it adds to the array."""

    def __init__(self, *sources):
        self.sources = sources

    def extra_parameters(self, extra_kwds):
        return {"number": range(len(self.sources))}

    def work_size(self, extra_parameters, extra_kwds):
        return extra_kwds["a"].size

    def local_sizes(self, infos, work_load, extra_parameters, extra_kwds):
        return [4]

    def generate_source(self, combination, extra_kwds):
        if (source := self.sources[combination.extra_parameters["number"]]) is None:
            raise KernelGenerationError("no such kernel")
        return "kernel", source

    def generate_arguments(self, combination, extra_kwds):
        return {"a": extra_kwds["a"]}


class ScriptTuner(KernelAutotuner):
    def __init__(self, *sources, **options):
        super().__init__("script", Script(*sources), backend=Clocked(), **options)
        self.built, self.log, self.interrupt_at = [], self.backend.log, None

    def autotuner_config_key(self):
        return "script"

    def build_from_source(self, kernel_name, kernel_src, build_options, force_verbose, force_debug):
        if kernel_src == self.interrupt_at:
            raise KeyboardInterrupt
        self.built.append(kernel_src)
        seconds, amount = map(int, kernel_src.split("+"))
        return None, {"seconds": seconds, "amount": amount}

    def bench_one_from_binary(
        self,
        kernel,
        global_work_size,
        local_work_size,
        target_nruns,
        old_stats,
        best_stats,
        force_verbose,
        force_debug,
    ):
        seconds = kernel["seconds"]
        launch = self.backend.launch(
            seconds, seconds, lambda: kernel["a"].__iadd__(kernel["amount"])
        )
        return kernel, *self.measure(launch, target_nruns, old_stats, best_stats)

    def check_kernel(self, tkernel, kernel, global_work_size, local_work_size):
        if kernel["seconds"] == 0:
            raise KernelGenerationError("too large for the device")

    def check_kernel_args(self, kernel, args_list):
        (kernel["a"],) = args_list

    def collect_kernel_infos(self, tkernel, extra_parameters, extra_kwds):
        return KernelInfos(tkernel.work_size(extra_parameters, extra_kwds))


def tuned_by(tuner, size=6, **options):
    a = np.zeros(size)
    tuned = tuner.autotune({"a": a}, **options)
    assert not a.any()
    return tuned


def test_it_is_abstract():
    assert KernelAutotuner.__abstractmethods__ == {
        "autotuner_config_key", "build_from_source", "bench_one_from_binary", "check_kernel",
        "check_kernel_args", "collect_kernel_infos",
    }  # fmt: skip
    assert issubclass(KernelGenerationError, RuntimeError)


def test_it_prunes_and_then_halves_the_leaders_while_doubling_their_runs():
    tuner = ScriptTuner("104+1", None, "900+1", "0+1", "103+1", "102+1", "101+1", "100+1")
    tuned = tuned_by(tuner)
    runs = {trial.cost: len(trial.samples) for trial in tuned.trials if trial.ok}
    assert runs == {900: 1, 104: 4, 103: 8, 102: 8, 101: 16, 100: 16}
    assert tuner.log[-4:] == [100, 101, 101, 100]
    assert (tuned.kernel_src, tuned.global_work_size, tuned.statistics.nruns) == ("100+1", (8,), 16)
    assert tuned.isolation_params == {"a": {"shape": [6], "dtype": "float64"}}
    assert sum(not trial.ok for trial in tuned.trials) == 2


def test_wrong_and_broken_kernels_are_dropped_and_reported():
    with pytest.warns(TuningWarning, match="2 of 3 kernels .* a differs in 6 of 6"):
        assert tuned_by(ScriptTuner("5+1", "1+2", "nonsense")).kernel_src == "5+1"
    with pytest.raises(TuningError, match=r"(?s)too large for the device.*no such kernel"):
        tuned_by(ScriptTuner("0+1", None))


def test_a_later_tuner_builds_only_the_winner():
    tuned_by(ScriptTuner("2+1", "1+1"))
    later = ScriptTuner("2+1", "1+1")
    assert tuned_by(later).statistics.median == 1
    assert (later.built, later.log) == (["1+1"], [])
    for tuner, size in ((ScriptTuner("2+1", "1+1"), 7), (ScriptTuner("3+1", "1+1"), 6)):
        tuned_by(tuner, size)
        assert len(tuner.built) == 2


def test_an_interrupted_tuning_goes_on():
    sources = "10+1", "90+1", "1+2", "2+1"
    first, second = ScriptTuner(*sources), ScriptTuner(*sources)
    first.interrupt_at = "1+2"
    with pytest.raises(KeyboardInterrupt):
        tuned_by(first)
    with pytest.warns(TuningWarning, match="other results"):
        assert tuned_by(second).kernel_src == "2+1"
    assert 90 not in second.log


def test_first_working(store_folder):
    tuner = ScriptTuner(None, "0+1", "9+1", "1+1")
    assert tuned_by(tuner, first_working=True).kernel_src == "9+1"
    assert (tuner.built, tuner.log, store_folder.exists()) == (["0+1", "9+1"], [], False)


@pytest.mark.parametrize("full", [False, True])
def test_what_is_stored(full):
    tuner = ScriptTuner("22+1", "11+1")
    tuner.STORE_FULL_KERNEL_SOURCES = full
    tuned_by(tuner)
    (record,) = json.loads(tuner.cache_file().read_text())["records"].values()
    assert record["extra"]["__FULL_RESULTS__"]["config"]["number"] == 1
    assert ("22+1" in tuner.cache_file().read_text()) == full


def test_the_temporary_store(store_folder):
    tuner = ScriptTuner("1+1")
    tuner.use_tmp_cache()
    tuned_by(tuner)
    assert tuner.cache_file().exists()
    assert tuner.cache_dir().is_relative_to(tempfile.gettempdir())
    assert not store_folder.exists()
    tuner.use_system_cache()
    assert tuner.cache_file() == store_folder / "autotune.json"


def test_old_statistics_count():
    tuner, a, old = ScriptTuner(), np.zeros(1), KernelStatistics([7, 9])
    given = tuner.tunable_kernel, "kernel", "8+1", [a], {"a": 0}, {}, (4,), (4,)
    assert tuner.bench_one_from_source(*given, 3, old, None, False, False)[1:] == (
        KernelStatistics([7, 9, 8]),
        False,
    )
    assert tuner.bench_one_from_source(*given, 3, old, KernelStatistics([1]), False, False)[1:] == (
        old,
        True,
    )


def test_verbose_and_debug(capsys, store_folder):
    tuned_by(ScriptTuner("2+1", "1+1"), force_verbose=True, force_debug=True)
    assert "1000 ms over 4 runs" in capsys.readouterr().err
    assert sorted(path.read_text() for path in store_folder.glob("*/*.txt")) == ["1+1", "2+1"]


def test_the_reference_of_a_resumed_tuning_may_look_unwritten():
    class Filling(ScriptTuner):
        def bench_one_from_binary(self, kernel, _, __, *runs):
            launch = self.backend.launch("", kernel["seconds"], lambda: kernel["a"].fill(0x7F))
            return kernel, *self.measure(launch, *runs[:3])

    first, second = Filling("9+0", "2+0"), Filling("9+0", "2+0")
    first.interrupt_at = "2+0"
    first.tunable_kernel.outputs = second.tunable_kernel.outputs = ["a"]
    with pytest.raises(KeyboardInterrupt):
        first.autotune({"a": np.zeros(4, np.int8)})
    assert second.autotune({"a": np.zeros(4, np.int8)}).kernel_src == "2+0"


def test_a_checkers_finding_ends_the_tuning():
    tuner = ScriptTuner("9+1", "no number")
    tuner.backend.is_finding = lambda error: isinstance(error, ValueError)
    with pytest.raises(ValueError, match="no number"):
        tuned_by(tuner)


def test_one_name_may_stand_for_a_list():
    tuner = ScriptTuner("9+1", "2+2")
    tuner.tunable_kernel.ignore = "work"
    tuner.tunable_kernel.generate_arguments = lambda *_: {"work": np.zeros(1)}
    assert tuned_by(tuner).kernel_src == "2+2"


class Scale(TunableKernel):
    def extra_parameters(self, extra_kwds):
        return {"operator": ["*=", "+=", "=="]}

    def work_size(self, extra_parameters, extra_kwds):
        return extra_kwds["a"].size

    def work_loads(self, infos, extra_parameters, extra_kwds):
        return [1, 4] if extra_parameters["operator"] == "*=" else [1]

    def local_sizes(self, infos, work_load, extra_parameters, extra_kwds):
        return [64, 1 << 20]

    def generate_source(self, combination, extra_kwds):
        (load,), operator = combination.work_load, combination.extra_parameters["operator"]
        return (
            "scale",
            f"""
            __kernel void scale(__global float *a, int n, float by) {{
                for (int i = get_global_id(0) * {load}, k = 0; k < {load} && i + k < n; k++)
                    a[i + k] {operator.replace("==", "?!")} by;
            }}""",
        )

    def build_options(self):
        return "-cl-mad-enable -DUNUSED=1"

    def generate_arguments(self, combination, extra_kwds):
        return {"a": extra_kwds["a"], "n": np.int32(extra_kwds["a"].size), "by": np.float32(3)}


@pytest.mark.filterwarnings("ignore:Non-empty compiler output")
def test_opencl(store_folder):
    cl, arrays = pytest.importorskip("pyopencl"), pytest.importorskip("pyopencl.array")
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, None, cl.command_queue_properties.PROFILING_ENABLE)
    a = arrays.to_device(queue, np.arange(1001, dtype="f4"))
    tuner = OpenCLKernelAutotuner("scale", Scale(), queue=queue)
    tuner.DUMP_LAST_TUNED_KERNEL = True
    with pytest.warns(TuningWarning, match="3 of 8 kernels"):
        tuned = tuner.autotune({"a": a})
    tuner.launch(tuned)
    np.testing.assert_array_equal(a.get(), np.arange(1001) * 3)
    assert sum(trial.ok for trial in tuned.trials) == 2
    dumped = store_folder / "autotune-kernels" / "scale.cl"
    assert dumped.read_text() == tuned.kernel_src
    assert tuner.run_isolated(dumped).nruns == 4


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (1000, [(32,), (64,), (128,)]),
        (5, [(8,)]),
        ((9, 4), [(8, 4), (16, 2), (16, 4)]),
        ((1, 40), [(1, 32), (1, 64)]),
    ],
)
def test_the_default_local_sizes(work, expected):
    infos = KernelInfos(work, (256, 256, 64), 128, 32)
    assert (
        TunableKernel.local_sizes(Script(), infos, (1,) * len(infos.work_size), {}, {}) == expected
    )
