pytest_plugins = ["nv_runtime.pytest_plugin"]
