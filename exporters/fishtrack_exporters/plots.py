"""Pictures of how well a detector does."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fishtrack.detectors import Rows
from fishtrack_exporters.datasets import Sample, read_image
from fishtrack_exporters.scoring import THRESHOLD, Scores

_SAMPLES, _CONTACTS, _COLUMNS = 6, 12, 3
_LITERAL_TEXT: Any = {"text.parse_math": False}  # names may have dollar signs


@rc_context(_LITERAL_TEXT)
def plot_curves(scores: Scores, path: Path, title: str = "Held-out images") -> None:
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    for name, curve in scores.curves.items():
        axes.plot(np.linspace(0, 1, len(curve)), curve, label=f"{scores.figures[name].ap50:.1f}  {name}")
    axes.set_title(f"{title}, at IoU 0.5")
    axes.legend(title="AP50")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


@rc_context(_LITERAL_TEXT)
def plot_predictions(
    found: Sequence[Rows],
    samples: Sequence[Sample],
    classes: Sequence[str],
    path: Path,
    labels: str = "labels",
) -> None:
    title = f"Dashed: the {labels}. Solid: detections that score at least {THRESHOLD}."
    figure, panels = _sheet(samples, _SAMPLES, title)
    for index, axes in panels.items():
        _outline(axes, samples[index].boxes, color="white", linestyle="--")
        for row in found[index][found[index][:, 4] >= THRESHOLD]:
            colour = f"C{int(row[5])}"
            _outline(axes, row[None], color=colour, linewidth=1.5)
            label, tag = f"{classes[int(row[5])]} {row[4]:.2f}", {"color": colour, "pad": 0.5}
            axes.text(
                row[0], row[1], label, color="white", fontsize=7, va="bottom", bbox=tag, in_layout=False
            )
    figure.savefig(path, dpi=100)


@rc_context(_LITERAL_TEXT)
def plot_labels(samples: Sequence[Sample], teacher: str, path: Path) -> None:
    """The contact sheet."""
    title = f"Model-labelled by {teacher}. Solid: fish. Dotted: maybe fish, which training passes over."
    figure, panels = _sheet(samples, _CONTACTS, title)
    for index, axes in panels.items():
        _outline(axes, samples[index].boxes, color="magenta", linewidth=1.2)
        _outline(axes, samples[index].unsure, color="gold", linestyle=":")
    figure.savefig(path, dpi=120)


def _sheet(samples: Sequence[Sample], count: int, title: str) -> tuple[Figure, dict[int, Axes]]:
    """Images spread evenly over the samples, so neither the best nor the worst, each by its index."""
    chosen = np.unique(np.linspace(0, len(samples) - 1, count).round().astype(int)).tolist()
    rows = math.ceil(len(chosen) / _COLUMNS)
    aspect = min(1.5, max(samples[index].size[1] / samples[index].size[0] for index in chosen))
    figure = Figure(figsize=(5 * _COLUMNS, (5 * aspect + 0.5) * rows), layout="constrained")
    figure.suptitle(title)
    panels = {}
    for place, index in enumerate(chosen, 1):
        axes = panels[index] = figure.add_subplot(rows, _COLUMNS, place)
        axes.imshow(read_image(samples[index].image)[..., ::-1])
        axes.set_title(samples[index].image.name[:60], fontsize=9)
        axes.set_axis_off()
    return figure, panels


def _outline(axes: Axes, boxes: Rows, **style: Any) -> None:
    for x1, y1, x2, y2 in boxes[:, :4]:
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, **style))
