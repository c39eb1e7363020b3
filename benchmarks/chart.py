"""The README's chart."""

from matplotlib.figure import Figure

OURS, THEIRS = "#1a7f64", "#9aa4af"


def draw(results, turns, path):
    figure = Figure(figsize=(8, 2.5), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        list(results),
        [result.mean * 1e3 for result in results.values()],
        color=[OURS if name.startswith("midturn") else THEIRS for name in results],
    )
    labels = [f"{r.mean * 1e3:,.0f} ms · {r.stale} stale, {r.cut} cut" for r in results.values()]
    axes.bar_label(bars, labels, padding=6)
    axes.set_title(
        f"Mean time from send() to the model request, and orders harmed, in {turns} turns",
        loc="left",
        size=10,
    )
    axes.set(xticks=[], xmargin=0.4)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=160)
