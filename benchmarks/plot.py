"""Draw what `versus_cuda.py --json` wrote. Needs Matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot

from versus_cuda import OURS, THEIRS, rows_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()

    results = json.loads(options.times.read_text())
    ours, theirs = rows_of(results[OURS]), rows_of(results[THEIRS])
    ratios = {name: ours[name] / time for name, time in theirs.items()}

    figure, axes = pyplot.subplots(figsize=(7, 0.3 * len(ratios) + 0.8), layout="constrained")
    colours = ["#2b7bba" if ratio <= 1 else "#d9822b" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), list(ratios.values()), color=colours)
    axes.bar_label(bars, fmt="%.2f", padding=3, bbox={"color": "white", "pad": 1})
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"time over {THEIRS}'s on an {results[OURS]['device']} (shorter is better)")
    figure.savefig(options.picture, dpi=130)


if __name__ == "__main__":
    main()
