"""``python -m numba_vulkan``."""

import sys

from numba_vulkan.cli import main

if __name__ == "__main__":
    sys.exit(main())
