import pytest


@pytest.fixture(autouse=True)
def every_pass_is_verified(monkeypatch):
    monkeypatch.setenv("NV_COMPILER_VERIFY", "1")
