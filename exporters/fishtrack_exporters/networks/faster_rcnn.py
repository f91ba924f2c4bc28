"""The guppy paper's Faster R-CNN on VGG16."""

from collections.abc import Mapping, Sequence

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.vgg import cfgs, make_layers
from torchvision.ops import MultiScaleRoIAlign

from fishtrack.errors import FishtrackError
from fishtrack_exporters.datasets.records import UNSURE

_IMAGENET_WEIGHTS = "timm/vgg16.tv_in1k"
_FROZEN_LAYERS = 10  # the first two blocks, as in the original Faster R-CNN
_SAMPLED_REGIONS = 256  # the paper's "batch size"
_MOST_BOXES = 300


class FasterRcnn(nn.Module):
    """From one (3, H, W) RGB image, 0 to 1, to boxes in its pixels, labels from 1, and scores."""

    def __init__(self, classes: int, size: int) -> None:
        super().__init__()
        features = make_layers(cfgs["D"])[:-1]  # without the last pooling, so the stride is 16
        features.out_channels = 512
        for layer in features:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.rcnn = FasterRCNN(
            features,
            classes + 1,
            min_size=size,
            max_size=size,
            rpn_anchor_generator=AnchorGenerator(
                (tuple(size // n for n in (32, 16, 8, 4, 2)),), ((0.5, 1, 2),)
            ),
            rpn_batch_size_per_image=_SAMPLED_REGIONS,
            rpn_post_nms_top_n_test=_MOST_BOXES,
            box_roi_pool=MultiScaleRoIAlign(["0"], output_size=7, sampling_ratio=2),
            box_batch_size_per_image=_SAMPLED_REGIONS,
            box_detections_per_img=_MOST_BOXES,
        )
        features[:_FROZEN_LAYERS].requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self.rcnn([image])[0]
        return found["boxes"], found["labels"], found["scores"]

    def loss(self, images: Tensor, boxes: Sequence[Tensor]) -> Tensor:
        """`images` are (B, 3, H, W) BGR, 0 to 255. `boxes` has rows of x1, y1, x2, y2, class for each."""
        sure = [rows[rows[:, 4] != UNSURE] for rows in boxes]  # torchvision has no way to ignore a region
        targets = [{"boxes": rows[:, :4], "labels": rows[:, 4].long() + 1} for rows in sure]
        losses = self.rcnn(list(images.flip(1) / 255), targets)
        return torch.stack(list(losses.values())).sum()

    def last_layers(self) -> list[nn.Module]:
        """Those whose type the boxes and anchors take. bf16 is too coarse for them."""
        proposer, predictor = self.rcnn.rpn.head, self.rcnn.roi_heads.box_predictor
        return [self.rcnn.backbone, proposer.cls_logits, proposer.bbox_pred, *predictor.children()]

    def adapt(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Rename a VGG16 classifier's weights to those of the backbone."""
        return {name.replace("features.", "rcnn.backbone."): w for name, w in weights.items()}


def imagenet_weights() -> dict[str, Tensor]:
    """torchvision's VGG16, from Hugging Face or its local cache."""
    try:
        return load_file(hf_hub_download(_IMAGENET_WEIGHTS, "model.safetensors"))
    except OSError as error:
        raise FishtrackError(
            f"Could not download {_IMAGENET_WEIGHTS} from Hugging Face ({error}). "
            "Give a copy of VGG16's weights with --weights."
        ) from None
