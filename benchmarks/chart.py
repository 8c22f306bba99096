"""Draws recall against cost."""

from ndr_core.evaluation.plots import plot


def draw_chart(costs, recalls, path):
    """`costs` has each method's milliseconds an image, and `recalls` its recall by suite."""
    with plot(path) as axes:
        suites = sorted(recalls["ndr"], key=recalls["ndr"].get, reverse=True)
        for suite, marker in zip(suites, "osD^v", strict=False):
            shares = [100 * recalls[name][suite] for name in costs]
            axes.plot(list(costs.values()), shares, marker, label=f"{suite} edits", markersize=8, alpha=0.8)
        for name, cost in costs.items():
            top = 100 * max(recalls[name].values())
            axes.vlines(cost, 0, top, "#bbbbbb", zorder=0)
            axes.annotate(f"{name}\n{cost:.1f} ms", (cost, top), (9, 0), textcoords="offset points", va="center")
        axes.set(xscale="log", xlim=(1, 4 * max(costs.values())), ylim=(0, 108), ylabel="Copies found (%)")
        axes.set_xlabel("CPU time for an image (ms, logarithmic)")
        axes.xaxis.set_major_formatter("{x:g}")
