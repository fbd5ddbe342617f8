"""The examples of numba_vulkan.numpy are right, and download only scalars and their result."""

import numpy as np
import pytest
from scipy import ndimage

import numba_vulkan.numpy as xp
from downloads import beyond_scalars
from programs import ROOT, example, python


def test_conjugate_gradients():
    with beyond_scalars() as downloads:
        u = example("conjugate_gradients").main(18)
    assert downloads == [u.nbytes]
    line = 2 * np.eye(16) - np.eye(16, k=1) - np.eye(16, k=-1)
    matrix = np.kron(line, np.eye(16)) + np.kron(np.eye(16), line)
    expected = np.linalg.solve(matrix, np.full(256, 17**-2)).reshape(16, 16)
    np.testing.assert_allclose(u, np.pad(expected, 1), rtol=1e-9)


def test_particles_with_a_cell_list():
    particles, count, side = example("cell_list"), 200, 9
    with beyond_scalars() as downloads:
        found = particles.main(count, side, steps=5)
    assert downloads == [found.nbytes]
    position, velocity = particles.main(count, side, steps=0).astype(float), 0
    for _ in range(5):
        apart = (position[:, None] - position + side / 2) % side - side / 2
        distance = np.linalg.norm(apart, axis=2, keepdims=True) + np.eye(count)[..., None]
        velocity += particles.STEP * ((apart * np.maximum(1 / distance - 1, 0)).sum(1) - velocity)
        position = (position + particles.STEP * velocity) % side
    np.testing.assert_allclose(found, position, atol=1e-5)


def test_an_image_filtered_by_fft():
    filtering = example("fft_filter")
    with beyond_scalars() as downloads:
        image = filtering.main(256)
    assert downloads == [image.nbytes]
    noise = xp.random.default_rng(0).standard_normal(image.shape, np.float32)
    noisy = (filtering.rings(256) + 0.3 * noise).get()
    expected = ndimage.gaussian_filter(noisy, 2, mode="wrap", truncate=6)
    np.testing.assert_allclose(image, expected, atol=1e-5)


def script(body, folder):
    """For what needs a process of its own: SciPy's array API mode, or a cluster."""
    path = folder / "script.py"
    places = [str(ROOT / "examples"), str(ROOT / "tests-integration")]
    path.write_text(f"import sys\nsys.path[:0] = {places}\n{body}")
    return python(path, folder=folder)


RIDGE = """
import numpy as np
import ridge
from downloads import beyond_scalars

with beyond_scalars() as downloads:
    found = ridge.main(500, 8)
assert downloads == [found.nbytes], downloads
on_host = ridge.make_pipeline(ridge.StandardScaler(), ridge.Ridge(solver="cholesky"))
on_host.fit(*(a.get() for a in ridge.samples(500, 8)))
np.testing.assert_allclose(found, on_host[-1].coef_, rtol=1e-10)

with beyond_scalars() as downloads:
    found = ridge.stock(500, 8)
assert downloads == [500 * 8 * 8, found.nbytes], downloads
np.testing.assert_allclose(found, on_host[-1].coef_, rtol=1e-10)
"""


def test_ridge_by_cholesky(tmp_path):
    pytest.importorskip("sklearn")
    assert "explains 98" in script(RIDGE, tmp_path)


DASK = """
import numpy as np
import dask_array
from downloads import beyond_scalars

def listen(dask_worker):
    dask_worker.tracing = beyond_scalars()
    dask_worker.downloads = dask_worker.tracing.__enter__()

def downloads(dask_worker):
    dask_worker.tracing.__exit__(None, None, None)
    return dask_worker.downloads

if __name__ == "__main__":
    with dask_array.cluster() as workers, dask_array.Client(workers) as client:
        client.run(listen)
        found = dask_array.main(8, 1000)
        assert list(client.run(downloads).values()) == [[], []], "a chunk left its device"
    cloud = np.concatenate([dask_array.points(1000, (k, 0)).get() for k in range(8)])
    distance = np.linalg.norm(cloud, axis=1)
    np.testing.assert_allclose(found, [(distance < 1).mean(), distance.mean()], rtol=1e-12)
    print("agreed")
"""


def test_a_dask_array_on_two_workers(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    # On a busy machine, an idle worker would take a task and its chunk from the other.
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING", "False")
    assert script(DASK, tmp_path) == "agreed\n"
