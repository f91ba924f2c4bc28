"""Coordinate attention, and the croaker paper's CSP block that holds it."""

import torch
from torch import Tensor, nn
from yolox.models.network_blocks import CspLayer

_REDUCTION = 32
_FEWEST_CHANNELS = 8


class CoordinateAttention(nn.Module):
    """Weighs each channel by row and by column. The equation numbers are the croaker paper's."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(_FEWEST_CHANNELS, channels // _REDUCTION)
        self.shared = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.mean(dim=3, keepdim=True), x.mean(dim=2, keepdim=True)  # (1) and (2)
        if self.training:
            f = self.shared(torch.cat([rows, columns.mT], dim=2))  # (3)
            rows, columns = f[:, :, : x.shape[2]], f[:, :, x.shape[2] :].mT
        else:  # the same once batch norm is fixed, and it leaves no image size in an exported graph
            rows, columns = self.shared(rows), self.shared(columns)
        return x * self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid()  # (4)


class CaCsp(CspLayer):
    """A CSP block with attention on its two joined branches, before the convolution that mixes them."""

    def __init__(self, in_channels: int, out_channels: int, depthwise: bool) -> None:
        super().__init__(in_channels, out_channels, shortcut=False, depthwise=depthwise)
        self.attention = CoordinateAttention(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        joined = torch.cat([self.m(self.conv1(x)), self.conv2(x)], dim=1)
        return self.conv3(self.attention(joined))
