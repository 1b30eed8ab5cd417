"""A folder with report.md, report.json, and each measure's contact sheet, plots or transcript."""

import contextlib
import inspect
import json
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from einops import rearrange
from matplotlib.figure import Figure as Canvas
from PIL import Image

from worldloom.evaluation.results import Pixels, Plot, Result
from worldloom.world.errors import InputError

SHEET_ROWS = 18
SHEET_WIDTH = 2048  # pixels, at most


class Report:
    """An evaluation's output folder. It is rewritten after every measure, so a stopped run keeps what it has."""

    def __init__(self, out: Path, subject: Mapping[str, Any]) -> None:
        self._out, self._data = out, {**subject, "figures": {}}
        self._lines = ["# Evaluation", "", *(f"- {name}: `{json.dumps(value)}`" for name, value in subject.items())]
        with self._writing():
            out.mkdir(parents=True, exist_ok=True)

    def add(self, name: str, measure: Callable[..., Result], result: Result) -> None:
        self._data["figures"][name] = {figure.name: figure.value for figure in result.figures}
        self._lines += ["", f"## {name}", "", inspect.getdoc(measure) or "", ""]
        self._lines += ["| Figure | Measured | Bar |", "| --- | --- | --- |"]
        self._lines += [f"| {each.name} | {each.value:.2f} | {each.verdict()} |" for each in result.figures]
        with self._writing():
            if result.plots:
                _drawn(result.plots).savefig(self._out / f"{name}-plot.png")
                self._lines += ["", f"![Plot]({name}-plot.png)"]
            if len(result.sheet):
                _sheet(result.sheet).save(self._out / f"{name}.png")
                self._lines += ["", f"![Contact sheet]({name}.png)"]
            if result.transcript:
                (self._out / f"{name}.txt").write_text("\n".join(result.transcript) + "\n", "utf-8")
                self._lines += ["", f"[Transcript]({name}.txt)"]
            (self._out / "report.md").write_text("\n".join(self._lines) + "\n", "utf-8")
            (self._out / "report.json").write_text(json.dumps(self._data, indent=2) + "\n", "utf-8")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write the report in {self._out}: {error.strerror}") from error


def _sheet(rows: Sequence[Pixels]) -> Image.Image:
    sheet = Image.fromarray(rearrange(np.stack(rows[:SHEET_ROWS]), "down across h w c -> (down h) (across w) c"))
    sheet.thumbnail((SHEET_WIDTH, sheet.height))
    return sheet


def _drawn(plots: Sequence[Plot]) -> Canvas:
    canvas = Canvas(figsize=(6 * len(plots), 3.2), layout="constrained")
    for axes, plot in zip(canvas.subplots(1, len(plots), squeeze=False)[0], plots, strict=True):
        if isinstance(plot.across[0], str):
            places, width = np.arange(len(plot.across)), 0.8 / len(plot.series)
            for index, (name, values) in enumerate(plot.series.items()):
                axes.bar(places - 0.4 + (index + 0.5) * width, values, width, label=name)
            axes.set_xticks(places, [textwrap.fill(str(name), 12) for name in plot.across])
        else:
            for name, values in plot.series.items():
                axes.plot(plot.across, values, label=name)
            axes.set_xlabel("chunk")
        axes.set_ylabel(plot.unit)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, ncols=len(plot.series), loc="lower left", bbox_to_anchor=(0, 1))
    return canvas
