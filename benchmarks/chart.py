"""The README's chart."""

from matplotlib.figure import Figure

OURS, THEIRS = "#1a7f64", "#9aa4af"


def draw(results, turns, path):
    figure = Figure(figsize=(8, 1.9), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [name.replace("`", "") for name in results],
        [result.mean for result in results.values()],
        color=[OURS if name.startswith("midturn") else THEIRS for name in results],
    )
    labels = [f"{r.mean:.2f} s · stale orders: {r.stale}" for r in results.values()]
    axes.bar_label(bars, labels, padding=6)
    figure.suptitle(
        "Time until a correction reaches a model that takes time to write its calls\n"
        f"Mean of {turns} turns on the real Claude Code CLI, with a scripted model",
        x=0.01,
        ha="left",
        size=10,
    )
    axes.set(xticks=[], xmargin=0.4)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=160)
