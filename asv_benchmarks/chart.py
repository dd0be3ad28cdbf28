"""Draws the ratios for the docs."""

import matplotlib
from matplotlib.figure import Figure

TICKS = (0.5, 1, 2, 3, 5, 10, 20)


def draw(ratios, path):
    """A bar from 1 to each case's ratio, on a logarithmic scale, in a colour for each group."""
    count = sum(map(len, ratios.values()))
    figure = Figure(figsize=(8, 0.9 + 0.17 * count), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="fastest peer's time ÷ tensormove's")
    for group, cases in ratios.items():
        names = sorted(cases, key=cases.get, reverse=True)
        bars = axes.barh(names, [cases[name] - 1 for name in names], left=1, label=group)
        axes.bar_label(bars, [f"{cases[name]:.1f}" for name in names], padding=2, fontsize=8)
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set(xlim=(0.5, 32), ylim=(count - 0.4, -0.6))
    axes.minorticks_off()
    axes.tick_params(labelsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})
