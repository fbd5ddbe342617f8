"""How much processor time `import numba_vulkan` adds to `import numba`."""

import statistics
import subprocess
import sys

from stopwatch import duration

RUNS = 15
PROGRAM = """
from time import process_time
start = process_time()
import numba
middle = process_time()
import numba_vulkan
print(middle - start, process_time() - middle)
"""


def main():
    runs = [subprocess.check_output([sys.executable, "-c", PROGRAM]).split() for _ in range(RUNS)]
    theirs, ours = (statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    print(
        f"numba takes {duration(theirs)}; numba_vulkan adds {duration(ours)}, {ours / theirs:.0%}"
    )


if __name__ == "__main__":
    main()
