"""The papers' networks."""

from fishtrack_exporters.networks.faster_rcnn import FasterRcnn
from fishtrack_exporters.networks.yolox import Yolox
from fishtrack_exporters.recipes import WIDTHS, YOLOX_PARTS, Recipe

__all__ = ["FasterRcnn", "Network", "Yolox", "build_network"]

Network = Yolox | FasterRcnn


def build_network(recipe: Recipe, classes: int) -> Network:
    """With random weights."""
    if recipe.network == "faster-rcnn":
        return FasterRcnn(classes, recipe.size)
    attention, stride_4 = YOLOX_PARTS[recipe.network]
    return Yolox(classes, WIDTHS[recipe.width], attention=attention, stride_4=stride_4)
