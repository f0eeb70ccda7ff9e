"""A plot as JSON, from which it can be drawn again."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from iclpde.drawing.axes import columns
from iclpde.evidence import Plot, Series
from iclpde.files.output import json_text
from iclpde_errors import InputError

FORMAT = 1
COLUMNS = ("x", "y", "low", "high")


def plot_json(plot: Plot) -> str:
    """A value that is not finite is stored as null, and is a gap in its curve either way."""
    curves = [
        {"label": series.label, "style": series.style, "group": series.group}
        | dict(zip(COLUMNS, columns(series), strict=False))
        for series in plot.series
    ]
    return json_text({"format": FORMAT, **asdict(plot), "series": curves, "slopes": list(plot.slopes)})


def read_plot(path: Path) -> Plot:
    try:
        fields = json.loads(path.read_bytes())
        if fields.pop("format") > FORMAT:
            raise ValueError("a later release wrote it")
        numbers = [
            {name: np.array(own[name], float) for name in COLUMNS if name in own} for own in fields["series"]
        ]
        series = [Series(**own | arrays) for own, arrays in zip(fields.pop("series"), numbers, strict=True)]
        return Plot(**fields, series=series)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a stored plot: {error}. Give a file that a report keeps beside a PDF."
        ) from None
