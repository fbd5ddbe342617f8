"""``python -m nv_autotune``."""

import sys

from nv_autotune.reporting.cli import main

if __name__ == "__main__":
    sys.exit(main())
