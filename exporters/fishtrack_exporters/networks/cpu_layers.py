"""Quicker ways through YOLOX's layers for training on a CPU in fp32. The weights and results are the same."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from yolox.models.network_blocks import BaseConv, Focus, SPPBottleneck

from fishtrack_exporters.networks.norm_silu import norm_silu


class _Conv(BaseConv):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        # Dilation means nothing to a 1x1 kernel, but without it PyTorch passes oneDNN over on one thread.
        is_pointwise = self.conv.kernel_size == (1, 1)
        x = functional.conv2d(x, self.conv.weight, dilation=2) if is_pointwise else self.conv(x)
        return norm_silu(x, self.bn)


class _Focus(Focus):
    def forward(self, x: Tensor) -> Tensor:
        """A 3x3 convolution of cells of 2x2 pixels is a 6x6 one of the pixels, which need no rearranging."""
        if not self.training:
            return super().forward(x)
        by_corner = self.conv.conv.weight.unflatten(1, (2, 2, -1))  # filter, column, row, colour, y, x
        weight = by_corner.permute(0, 3, 4, 2, 5, 1).reshape(len(by_corner), -1, 6, 6)
        return norm_silu(functional.conv2d(x, weight, stride=2, padding=2), self.conv.bn)


class _Pyramid(SPPBottleneck):
    def forward(self, x: Tensor) -> Tensor:
        """Pooling over 5 twice is pooling over 9, and three times over 13."""
        pooled = [self.conv1(x)]
        for _ in self.m:
            pooled.append(self.m[0](pooled[-1]))
        return self.conv2(torch.cat(pooled, dim=1))


_QUICKER: dict[type, type[nn.Module]] = {BaseConv: _Conv, Focus: _Focus, SPPBottleneck: _Pyramid}


def use_cpu_layers(network: nn.Module) -> None:
    for module in network.modules():
        module.__class__ = _QUICKER.get(type(module), type(module))
