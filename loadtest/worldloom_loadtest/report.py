"""Writes a run's report, as JSON and as one HTML page that loads nothing from elsewhere."""

import html
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from worldloom_loadtest.results import Results
from worldloom_loadtest.slo import Slo

STYLE = """body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
td, th { padding: .15em 1.5em .15em 0; text-align: left; border-bottom: 1px solid #ddd }
table { border-collapse: collapse; margin: 1em 0 }
svg { width: 100%; height: auto } .met { color: #186a3b } .missed { color: #b03a2e }"""
MAX_DOTS = 5000


def faults(results: Results, slo: Slo) -> list[str]:
    """Return the reasons why the run does not prove the SLO. The list is empty if it does."""
    overloaded = "the load generator was itself overloaded, so its figures are not the server's; give it a free core"
    doubts = {"the run was cut short": results.interrupted, overloaded: not results.generator_kept_up}
    return slo.breaches(results) + [doubt for doubt, holds in doubts.items() if holds]


def write_report(results: Results, slo: Slo, page: Path) -> None:
    found, figures = faults(results, slo), results.figures()
    summary = {"run": results.label, "emulation": results.emulation, "figures": figures, "slo": slo.limits}
    summary |= {"faults": found, "events": results.events, "errors": results.errors}
    page.with_suffix(".json").write_text(json.dumps(summary, indent=2) + "\n")
    rows = (
        (name, "no samples" if value is None else value, slo.limits.get(name, "")) for name, value in figures.items()
    )
    verdicts = "".join(f"<p class=missed>{html.escape(fault)}</p>" for fault in found)
    page.write_text(
        f"<!doctype html><html lang=en><meta charset=utf-8><title>worldloom load test</title><style>{STYLE}</style>"
        f"<h1>{html.escape(results.label)}</h1>"
        + (f"<h2 class=missed>SLO not met</h2>{verdicts}" if found else "<h2 class=met>SLO met</h2>")
        + _table(("Figure", "Measured", "Limit"), rows)
        + _plots(results, slo)
        + _table(("What happened", "Times"), [*results.events.most_common(), *results.errors.most_common()]),
        encoding="utf-8",
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def row(tag: str, cells: Sequence[Any]) -> str:
        texts = (f"{cell:g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    return f"<table>{row('th', header)}{''.join(row('td', cells) for cells in rows)}</table>"


def _plots(results: Results, slo: Slo) -> str:
    figure = Figure(figsize=(11, 9), layout="constrained")
    (latency, spread), (late, first), (players, lag) = figure.subplots(3, 2)
    dots = {latency: results.action_to_frame, first: results.first_frame, lag: results.lag}
    for axes, series in dots.items():
        shown = series[:: len(series) // MAX_DOTS + 1]
        axes.scatter([when for when, _ in shown], [value for _, value in shown], s=6, alpha=0.5, rasterized=True)
    values = np.sort([value for _, value in results.action_to_frame])
    spread.plot(values, np.linspace(0, 100, len(values)))
    for rank in (50, 95, 99):
        if limit := slo.limits.get(f"action_to_frame_p{rank}_ms"):
            spread.plot(limit, rank, "k<", label=f"limit of p{rank}")
            spread.legend()
    seconds = range(int(results.players[-1][0]) + 1 if results.players else 0)
    late.plot(seconds, [results.frames[second] for second in seconds], label="shown")
    late.plot(seconds, [results.late_frames[second] for second in seconds], label="late", color="#b03a2e")
    late.legend()
    players.plot([when for when, _ in results.players], [count for _, count in results.players])
    titles = ("Action to frame, ms", "Frames a second", "Time to first frame, ms", "Players", "Generator's own lag, ms")
    for axes, title in zip((latency, late, first, players, lag), titles, strict=True):
        axes.set(title=title, xlabel="seconds", xlim=(0, len(seconds) + 1), ylim=(0, None))
        for when in results.disturbances:
            axes.axvline(when, color="grey", linestyle=":")
    spread.set(title="Key presses shown within so long, %", xlabel="ms")
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", dpi=150, metadata={"Creator": None, "Date": None})
    return drawing.getvalue()[drawing.getvalue().index("<svg") :]
