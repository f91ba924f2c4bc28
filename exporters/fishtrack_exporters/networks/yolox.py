"""YOLOX, plain and as the croaker paper improves it. Layers keep the official names, so its weights load."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from yolox.models import YoloPafpn, YoloxHead
from yolox.models.network_blocks import BaseConv, CspLayer, DWConv

from fishtrack_exporters.networks.attention import CaCsp
from fishtrack_exporters.networks.yolox_loss import yolox_loss
from fishtrack_exporters.recipes import Width

_DEPTH = 0.33  # of YOLOX-S and everything smaller: one bottleneck in each of the neck's blocks
_CHANNELS_A_STRIDE = 32  # at width 1: 128 channels at stride 4, up to 1024 at stride 32


def _neck_block(in_channels: int, out_channels: int, width: Width, attention: bool) -> CspLayer:
    if attention:
        return CaCsp(in_channels, out_channels, width.depthwise)
    return CspLayer(in_channels, out_channels, shortcut=False, depthwise=width.depthwise)


class ThreeLevelPafpn(YoloPafpn):
    """The official backbone and neck, with CA-CSP blocks in the neck if there is `attention`."""

    def __init__(self, width: Width, attention: bool) -> None:
        super().__init__(_DEPTH, width.channels, depthwise=width.depthwise)
        if attention:
            c3, c4, c5 = (int(channels * width.channels) for channels in (256, 512, 1024))
            block = partial(_neck_block, width=width, attention=True)
            self.C3_p4, self.C3_p3 = block(2 * c4, c4), block(2 * c3, c3)
            self.C3_n3, self.C3_n4 = block(2 * c3, c4), block(2 * c4, c5)


class FourLevelPafpn(ThreeLevelPafpn):
    """The backbone with its stride-4 output, and a neck that reaches down to it."""

    def __init__(self, width: Width, attention: bool) -> None:
        super().__init__(width, attention)
        self.backbone.out_features = ("dark2", "dark3", "dark4", "dark5")
        c2, c3 = (int(channels * width.channels) for channels in (128, 256))
        self.reduce_conv2 = BaseConv(c3, c2, 1, 1)
        self.C3_p2 = _neck_block(2 * c2, c2, width, attention)
        self.bu_conv3 = (DWConv if width.depthwise else BaseConv)(c2, c2, 3, 2)
        self.C3_n2 = _neck_block(2 * c2, c3, width, attention)

    def forward(self, images: Tensor) -> list[Tensor]:
        *finer, x = self.backbone(images).values()
        laterals = []
        for reduce, fuse in (
            (self.lateral_conv0, self.C3_p4),
            (self.reduce_conv1, self.C3_p3),
            (self.reduce_conv2, self.C3_p2),
        ):
            laterals.append(reduce(x))
            x = fuse(torch.cat([self.upsample(laterals[-1]), finer.pop()], dim=1))
        levels = [x]
        for shrink, fuse in (
            (self.bu_conv3, self.C3_n2),
            (self.bu_conv2, self.C3_n3),
            (self.bu_conv1, self.C3_n4),
        ):
            levels.append(fuse(torch.cat([shrink(levels[-1]), laterals.pop()], dim=1)))
        return levels


class Yolox(nn.Module):
    """From (B, 3, H, W) BGR pixels, 0 to 255, to undecoded (B, cells, 5 + classes) predictions."""

    def __init__(self, classes: int, width: Width, *, attention: bool, stride_4: bool) -> None:
        super().__init__()
        self.strides = (4, 8, 16, 32) if stride_4 else (8, 16, 32)
        self.backbone = (FourLevelPafpn if stride_4 else ThreeLevelPafpn)(width, attention)
        channels = [_CHANNELS_A_STRIDE * stride for stride in self.strides]
        self.head = YoloxHead(classes, width.channels, self.strides, channels, depthwise=width.depthwise)
        self.head.initialize_biases(prior_prob=0.01)
        self.head.decode_in_inference = False
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps, module.momentum = 1e-3, 0.03  # as the official weights were trained

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def loss(self, images: Tensor, boxes: Sequence[Tensor]) -> Tensor:
        """`boxes` has rows of x1, y1, x2, y2, class for each image."""
        head, logits = self.head, []
        for level, features in enumerate(self.backbone(images)):
            shared = head.stems[level](features)
            of_box, of_class = head.reg_convs[level](shared), head.cls_convs[level](shared)
            parts = (
                head.reg_preds[level](of_box),
                head.obj_preds[level](of_box),
                head.cls_preds[level](of_class),
            )
            logits.append(torch.cat(parts, dim=1).flatten(2).mT)
        with torch.autocast(images.device.type, enabled=False):
            size = (images.shape[2], images.shape[3])
            return yolox_loss(torch.cat(logits, dim=1).float(), boxes, size, self.strides)

    def last_layers(self) -> list[nn.Module]:
        """Those whose outputs become boxes, which bf16 is too coarse for."""
        return [*self.head.reg_preds, *self.head.obj_preds, *self.head.cls_preds]

    def adapt(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Rename another YOLOX's weights so that each level of its head goes to the same stride in ours."""
        shift = len(self.strides) - (4 if "head.stems.3.conv.weight" in weights else 3)
        level = re.compile(r"^(head\.\w+\.)(\d)")
        return {level.sub(lambda m: f"{m[1]}{int(m[2]) + shift}", name): w for name, w in weights.items()}
