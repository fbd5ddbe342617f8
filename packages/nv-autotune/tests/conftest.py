import pytest


@pytest.fixture(autouse=True)
def store_folder(tmp_path, monkeypatch):
    """Every test has a store of its own, which its child processes share."""
    folder = tmp_path / "store"
    monkeypatch.setenv("NUMBA_VULKAN_CACHE_DIR", str(folder))
    monkeypatch.delenv("NUMBA_VULKAN_CACHE", raising=False)
    return folder
