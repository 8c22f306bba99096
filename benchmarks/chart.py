"""Draws recall against cost."""

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw_chart(costs, recalls, path):
    """`costs` has each method's milliseconds an image, and `recalls` its recall by suite."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    suites = sorted(recalls["ndr"], key=recalls["ndr"].get, reverse=True)
    for suite, marker in zip(suites, "osD^v", strict=False):
        shares = [100 * recalls[name][suite] for name in costs]
        axes.plot(list(costs.values()), shares, marker, label=f"{suite} edits", markersize=8, alpha=0.8)
    for name, cost in costs.items():
        axes.vlines(cost, 0, 100 * max(recalls[name].values()), "#bbbbbb", zorder=0)
        axes.annotate(
            f"{name}\n{cost:.1f} ms",
            (cost, 100 * max(recalls[name].values())),
            (9, 0),
            textcoords="offset points",
            va="center",
        )
    axes.set(xscale="log", xlim=(1, 4 * max(costs.values())), ylim=(0, 108), ylabel="Copies found (%)")
    axes.set_xlabel("CPU time for an image (ms, logarithmic)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ndr"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
