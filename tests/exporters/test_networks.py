import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from yolox.config import YoloxConfig

from fishtrack.errors import InputError
from fishtrack_exporters.checkpoint import read_weights, start_from
from fishtrack_exporters.networks import build_network
from fishtrack_exporters.networks.attention import CaCsp, CoordinateAttention
from fishtrack_exporters.recipes import Recipe
from fishtrack_exporters.training import Learner


def attention_by_the_equations(layer, images):
    def convolve(conv, f):
        bias = 0 if conv.bias is None else conv.bias.detach().numpy()[:, None]
        return conv.weight.detach().numpy()[:, :, 0, 0] @ f + bias

    _, channels, height, width = images.shape
    z_h = sum(images[:, :, :, i] for i in range(width)) / width  # (1)
    z_w = sum(images[:, :, j, :] for j in range(height)) / height  # (2)
    conv, norm, _ = layer.shared
    f = convolve(conv, np.concatenate([z_h, z_w], axis=2))
    fixed = norm.running_mean.numpy(), norm.running_var.numpy()
    mean, variance = (f.mean(axis=(0, 2)), f.var(axis=(0, 2))) if layer.training else fixed
    f = (f - mean[:, None]) / np.sqrt(variance[:, None] + norm.eps)
    f = f * np.clip(f + 3, 0, 6) / 6  # (3)
    g_h = 1 / (1 + np.exp(-convolve(layer.row_gate, f[:, :, :height])))
    g_w = 1 / (1 + np.exp(-convolve(layer.column_gate, f[:, :, height:])))
    y = np.empty_like(images)
    for c, i, j in np.ndindex(channels, height, width):
        y[:, c, i, j] = images[:, c, i, j] * g_h[:, c, i] * g_w[:, c, j]  # (4)
    return y


@pytest.mark.parametrize("training", [True, False])
def test_coordinate_attention_follows_equations_1_to_4(training):
    torch.manual_seed(0)
    layer, images = CoordinateAttention(6), 3 * torch.randn(2, 6, 5, 7)
    layer(images + 1)  # moves batch norm's statistics off their defaults
    expected = attention_by_the_equations(layer.train(training), images.numpy())
    np.testing.assert_allclose(layer(images).detach().numpy(), expected, atol=1e-5)


def test_the_improved_network_has_the_papers_four_levels():
    network = build_network(Recipe(network="improved-yolox", width="s"), 1).eval().to("meta")
    levels = network.backbone(torch.empty(1, 3, 640, 640, device="meta"))
    # The paper's channel counts are for width 1.0, and S has half of them.
    assert [level.shape[1:] for level in levels] == [
        (64, 160, 160),
        (128, 80, 80),
        (256, 40, 40),
        (512, 20, 20),
    ]
    assert sum(isinstance(module, CaCsp) for module in network.modules()) == 6


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    """A checkpoint laid out as YOLOX's own trainer saves it, with random weights."""
    model = YoloxConfig.get_named_config("yolox_nano").get_model()
    path = tmp_path_factory.mktemp("official") / "yolox_nano.pth"
    torch.save({"start_epoch": 300, "model": model.state_dict(), "best_ap": np.float64(0.25)}, path)
    return model.eval(), path


def test_plain_yolox_with_official_weights_is_the_official_network(official):
    model, path = official
    network = build_network(Recipe(), 80).eval()
    start_from(network, read_weights(path))
    model.head.decode_in_inference = False
    images = 255 * torch.rand(1, 3, 64, 96)
    assert torch.equal(network(images), model(images))


def test_official_weights_go_to_the_same_strides_of_the_improved_network(official):
    model, path = official
    network = build_network(Recipe(network="improved-yolox"), 3)
    start_from(network, read_weights(path))
    assert torch.equal(network.head.reg_preds[1].weight, model.head.reg_preds[0].weight)
    assert torch.equal(network.backbone.C3_n4.conv3.conv.weight, model.backbone.C3_n4.conv3.conv.weight)
    with pytest.raises(InputError, match="--width"):
        start_from(build_network(Recipe(width="pico"), 3), read_weights(path))


def test_a_checkpoint_that_holds_more_than_tensors_is_refused(tmp_path):
    torch.save({"model": torch.nn.ReLU()}, tmp_path / "whole-model.pt")
    (tmp_path / "text.pt").write_text("not a checkpoint")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="not a checkpoint of plain tensors"):
            read_weights(path)


@pytest.mark.parametrize("name", ["improved-yolox", "faster-rcnn"])
def test_bf16_gives_nearly_the_same_loss(name):
    recipe = Recipe(network=name, width="pico", size=64)
    picture = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    batch = [(picture, np.array([[8.0, 8, 40, 30, 0]])), (picture[::-1], np.empty((0, 5)))]
    losses = []
    for bf16 in (False, True):
        torch.manual_seed(0)
        network = build_network(recipe, 1)
        if name == "faster-rcnn":  # emulated bf16 is slow
            network.rcnn.roi_heads.fg_bg_sampler.batch_size_per_image = 8
        Learner(network, recipe, torch.device("cpu"), bf16)
        images = torch.tensor(np.stack([image for image, _ in batch])).permute(0, 3, 1, 2).float()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16), torch.no_grad():
            losses.append(network.loss(images, [torch.tensor(rows).float() for _, rows in batch]))
    assert losses[1].dtype == torch.float32
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=0.2)
