"""Draw what `versus_cupy.py --json` wrote. Needs Matplotlib."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib import pyplot

COLUMNS = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()

    results = json.loads(options.times.read_text())
    sizes, times = np.array(results["sizes"]), results["times"]
    rows = -(-len(times) // COLUMNS)
    figure, grid = pyplot.subplots(
        rows,
        COLUMNS,
        figsize=(10, 1.6 * rows + 0.8),
        sharex=True,
        sharey=True,
        layout="constrained",
    )
    for axes, (name, pairs) in zip(grid.flat, times.items(), strict=False):
        ours, theirs = np.transpose(pairs) / sizes * 1e9
        axes.loglog(sizes, ours, "o-", markersize=3, color="#2b7bba", label="numba-vulkan")
        axes.loglog(sizes, theirs, "s--", markersize=3, color="#d9822b", label=results["peer"])
        axes.set_title(name, fontsize=9)
        axes.text(0.97, 0.85, f"at worst {max(ours / theirs):.1f}x", transform=axes.transAxes,
                  ha="right", fontsize=8)  # fmt: skip
        axes.spines[["top", "right"]].set_visible(False)
        axes.minorticks_off()
    for axes in grid.flat[len(times) :]:
        axes.set_axis_off()
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("elements")
    figure.supylabel(f"nanoseconds for each element on an {results['device']} (lower is better)")
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
