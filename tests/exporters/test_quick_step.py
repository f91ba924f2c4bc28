"""What makes a training step quick gives the results of the library code that it stands in for."""

from copy import deepcopy

import pytest

pytest.importorskip("torch")

import torch
from torchvision.ops import box_convert
from yolox.utils import ModelEMA

from fishtrack_backends.grid import cells
from fishtrack_exporters.datasets.records import UNSURE
from fishtrack_exporters.networks import build_network
from fishtrack_exporters.networks.attention import CaCsp
from fishtrack_exporters.networks.cpu_layers import use_cpu_layers
from fishtrack_exporters.networks.norm_silu import norm_silu
from fishtrack_exporters.networks.yolox_loss import yolox_loss
from fishtrack_exporters.recipes import YOLOX_PARTS, Recipe
from fishtrack_exporters.training import MovingAverage

pytestmark = pytest.mark.usefixtures("one_thread")

SIZE, STRIDES = (64, 96), (8, 16, 32)


@pytest.mark.parametrize("shape", [(2, 8, 16, 32), (3, 5, 7, 3), (2, 200, 1, 1)])
@pytest.mark.parametrize(("offset", "gain"), [(0, 1), (300, 1), (0, 80)])
def test_the_fused_layer_is_batch_norm_then_silu(shape, offset, gain):
    torch.manual_seed(0)
    ours = torch.nn.BatchNorm2d(shape[1], eps=1e-3, momentum=0.03)
    ours.weight.data.uniform_(-gain, gain)
    ours.bias.data.normal_()
    theirs, x, gradient = deepcopy(ours).double(), torch.randn(shape) + offset, torch.randn(shape)
    results = []
    for norm, layer in ((ours, norm_silu), (theirs, lambda x, norm: torch.nn.functional.silu(norm(x)))):
        given = x.to(norm.weight.dtype, copy=True).requires_grad_()
        (y := layer(given, norm)).backward(gradient.to(y))
        results.append([y, given.grad, norm.weight.grad, norm.bias.grad, norm.running_mean, norm.running_var])
    for got, expected in zip(*results, strict=True):
        assert (got - expected).abs().max() <= 2e-3 * expected.abs().max()


@pytest.mark.parametrize(("name", "width"), [("yolox", "nano"), ("improved-yolox", "pico")])
def test_the_cpu_layers_change_no_loss_and_no_gradient(name, width):
    torch.manual_seed(0)
    plain = build_network(Recipe(network=name, width=width), 2)
    use_cpu_layers(quick := deepcopy(plain))
    images, boxes = 255 * torch.rand(2, 3, 96, 128), [torch.tensor([[9.0, 9, 50, 31, 1]])] * 2
    losses, gradients = [], []
    for network in (plain, quick):
        losses.append(network.loss(images, boxes))
        losses[-1].backward()
        gradients.append(torch.cat([each.grad.flatten() for each in network.parameters()]))
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=1e-3)
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()
    assert quick.state_dict().keys() == plain.state_dict().keys()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "boxes",
    [
        [[[9, 9, 41, 31, 1]], [], [[0, 41, 13, 64, 0]]],
        [[[9, 9, 22, 19, 1], [61, 33, 90, 58, 0]], [[70, 3, 80, 12, 0]]],
        [[[30, 20, 43, 31, 1], [33, 22, 45, 31, 0]]] * 2,  # they want the same cells
        [[], []],
    ],
)
def test_the_loss_is_yoloxs_own(boxes):
    torch.manual_seed(0)
    network = build_network(Recipe(width="pico"), 2)
    network.head.use_l1 = True
    images = 255 * torch.rand(len(boxes), 3, *SIZE)
    boxes = [torch.tensor(rows, dtype=torch.float32).reshape(-1, 5) for rows in boxes]
    labels = [torch.cat([rows[:, 4:], box_convert(rows[:, :4], "xyxy", "cxcywh")], 1) for rows in boxes]
    official = network.head(
        network.backbone(images), torch.nn.utils.rnn.pad_sequence(labels, batch_first=True)
    )
    assert network.loss(images, boxes).item() == pytest.approx(official[0].item(), rel=1e-4)


def test_what_may_be_a_fish_is_taught_neither_way():
    grid = cells(SIZE, STRIDES).tolist()
    there, elsewhere = grid.index([2, 2, 16]), grid.index([5, 1, 16])  # each predicts a square of 16
    pulls = []
    for rows in (torch.empty(0, 5), torch.tensor([[24.0, 24, 40, 40, UNSURE]])):
        raw = torch.zeros(1, len(grid), 6, requires_grad=True)
        yolox_loss(raw, [rows], SIZE, STRIDES).backward()
        pulls.append(raw.grad[0, [there, elsewhere], 4].tolist())
    assert pulls == [[0.5, 0.5], [0, 0.5]]


def test_the_moving_average_is_yoloxs_own():
    network = torch.nn.BatchNorm2d(3)
    ours, theirs = MovingAverage(network), ModelEMA(network, decay=0.9998, updates=3000)
    ours.updates = 3000
    for _ in range(3):
        network(torch.randn(2, 3, 4, 4))
        network.weight.data.add_(1)
        ours.update()
        theirs.update(network)
    torch.testing.assert_close(ours.network.state_dict(), theirs.ema.state_dict())


@pytest.mark.parametrize(
    ("name", "blocks", "levels"), [*zip(YOLOX_PARTS, (0, 4, 0, 6), (3, 3, 4, 4), strict=True)]
)
def test_each_half_of_the_croaker_papers_change_can_be_had_alone(name, blocks, levels):
    network = build_network(Recipe(network=name, width="pico"), 1).eval()
    assert sum(isinstance(module, CaCsp) for module in network.modules()) == blocks
    assert network(torch.zeros(1, 3, *SIZE)).shape[1] == len(cells(SIZE, (4, 8, 16, 32)[-levels:]))
