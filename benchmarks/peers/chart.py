"""Draw the chart of docs/figures.md from the results that speed.py left in its work folder."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot
from matplotlib.axes import Axes

from speed import Row, figure

PANELS = [
    "Quantize ResNet-50, entropy",
    "Peak memory, ResNet-50, entropy",
    "Run MiniLM in INT8",
    "Place Q/DQ in 10,000 nodes",
    "2,000 Conv+Relu rewrites",
    "Load, simplify and save ResNet-50",
]
ROOM = (4, 2)  # Bars in a panel of each row.
COLOURS = {"qfuse": "#d9730d", "plain inference": "#d4d8dd", "float": "#d4d8dd"}
PEER_COLOUR = "#7b8794"


def draw(axes: Axes, row: Row, room: int) -> None:
    amounts = {name: amount for name, amount in row.amounts.items() if name != "2 threads"}
    colours = [COLOURS.get(name, PEER_COLOUR) for name in amounts]
    bars = axes.barh(list(amounts), list(amounts.values()), color=colours, height=0.7)
    axes.bar_label(bars, [f"{figure(amount)} {row.unit}" for amount in amounts.values()], padding=3)
    axes.set_title(row.work, loc="left", fontsize=9, fontweight="bold")
    axes.set(xlim=(0, 1.45 * max(amounts.values())), ylim=(room - 0.3, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    parts = (json.loads(path.read_text()) for path in arguments.work.glob("*.json"))
    rows = {row["work"]: Row(**row) for part in parts for row in part}
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "qfuse", "font.size": 9})
    chart, grid = pyplot.subplots(
        2, 3, figsize=(11.5, 2.8), height_ratios=ROOM, layout="constrained"
    )
    for index, work in enumerate(PANELS):
        draw(grid.flat[index], rows[work], ROOM[index // 3])
    chart.savefig(arguments.output, bbox_inches="tight", metadata={"Date": None})


if __name__ == "__main__":
    main()
