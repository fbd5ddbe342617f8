import os

pytest_plugins = ["nv_runtime.pytest_plugin"]

# Set here, so that the processes that tests start check their IR too.
os.environ.setdefault("NV_COMPILER_VERIFY", "1")
