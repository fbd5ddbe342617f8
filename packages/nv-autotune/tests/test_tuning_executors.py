"""`tune` on the standard library's executors, and on a Dask cluster on the loopback interface."""

import itertools
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from nv_autotune import TuningError, TuningWarning, tune
from tuning_fakes import Clocked
from tuning_objectives import assign_device, logged, output, read_log, treacherous, workers_device

SPACE = {"x": range(12)}
SPAWN = multiprocessing.get_context("spawn")


def assert_each_once_and_alone_on_its_device(log):
    assert sorted(row[0] for row in log) == list(SPACE["x"])
    in_order = sorted(log, key=lambda row: row[1:])
    for (_, device, _, end), (_, next_device, start, _) in itertools.pairwise(in_order):
        assert device != next_device or end <= start


def threads_with(devices):
    """A pool whose threads each have one of the devices, and the back end that tells them so."""
    own, free = threading.local(), iter(devices)
    pool = ThreadPoolExecutor(len(devices), initializer=lambda: setattr(own, "device", next(free)))
    return pool, lambda: Clocked(model=own.device[0], unit=own.device[1]), own


def test_two_searches_share_one_device_in_turns(tmp_path):
    with ThreadPoolExecutor(4) as workers, ThreadPoolExecutor(2) as users:
        halves = [{"x": range(6)}, {"x": range(6, 12)}]
        results = users.map(lambda half: tune(logged(tmp_path), half, executor=workers), halves)
        assert [result.best for result in results] == [{"x": 5}, {"x": 6}]
    assert_each_once_and_alone_on_its_device(read_log(tmp_path))


def test_like_devices_measure_at_the_same_time():
    pool, backend, _ = threads_with(["A0", "A1"])
    meeting = threading.Barrier(2, timeout=30)
    with pool:
        result = tune(
            lambda x: x and (meeting.wait(), x)[1], {"x": range(5)}, executor=pool, backend=backend
        )
    assert sorted(trial.cost for trial in result.trials) == [0, 1, 2, 3, 4]


def test_results_of_different_devices_never_mix():
    pool, backend, own = threads_with(["A0", "B0", "A1"])

    def cost(x):
        return x + {"A": 0, "B": 100}[own.device[0]]

    with pool:
        with pytest.raises(TuningError, match=r"(?s)device=.*B \(clocked"):
            tune(cost, SPACE, executor=pool, backend=backend)
        for model, base in (("B", 100), ("A", 0)):
            result = tune(
                cost, SPACE, 11, 0, executor=pool, backend=backend, device=f"{model} (", name="n"
            )
            assert result.device.name == model
            assert [t.cost - t.config["x"] for t in result.trials] == [base] * 11


def test_a_process_pool_that_breaks_loses_nothing(tmp_path):
    with ProcessPoolExecutor(2, SPAWN) as pool, pytest.warns(TuningWarning, match="is broken"):
        result = tune(logged(tmp_path, dies_at=4), SPACE, executor=pool)
    assert result.best == {"x": 5}
    assert all(trial.ok for trial in result.trials)
    assert_each_once_and_alone_on_its_device(read_log(tmp_path))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    import dask

    settings = {
        "temporary-directory": str(tmp_path_factory.mktemp("dask")),
        "distributed.scheduler.allowed-failures": 1,
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=3,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"OPENBLAS_NUM_THREADS": "1"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def assign(client, devices):
    client.wait_for_workers(len(devices))
    for worker, device in zip(client.nthreads(), devices, strict=True):
        client.run(assign_device, device, workers=[worker])


def test_dask_keeps_to_one_kind_of_device(client, tmp_path):
    assign(client, ["A0", "B0", "A1"])
    result = tune(
        logged(tmp_path), SPACE, executor=client, backend=workers_device, device="model a"
    )
    assert result.best == {"x": 5}
    assert {row[1] for row in read_log(tmp_path)} == {"A0", "A1"}
    assert_each_once_and_alone_on_its_device(read_log(tmp_path))


def test_dask_loses_nothing_with_a_killed_worker(client, tmp_path):
    assign(client, ["A0", "A0", "A1"])
    before = set(client.run(os.getpid).values())
    result = tune(logged(tmp_path, dies_at=4), SPACE, executor=client, backend=workers_device)
    assert all(trial.ok for trial in result.trials)
    assert_each_once_and_alone_on_its_device(read_log(tmp_path))
    client.wait_for_workers(3)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_dask_gives_up_on_a_candidate_that_kills_every_worker(client):
    assign(client, ["A0", "A0", "A0"])
    with pytest.warns(TuningWarning):
        result = tune(treacherous, {"x": [0, 1, 4, 5]}, executor=client, restore=output)
    assert {t.config["x"]: t.status for t in result.trials if not t.ok} == {
        1: "crashed",
        4: "wrong",
    }
