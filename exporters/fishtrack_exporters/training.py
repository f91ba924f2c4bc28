"""The training loop."""

import ctypes
import math
import platform
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from fishtrack.errors import FishtrackError, InputError
from fishtrack_exporters.augment import Pictures
from fishtrack_exporters.checkpoint import Checkpoint, read_weights, start_from
from fishtrack_exporters.datasets.records import Boxes, Dataset, Image
from fishtrack_exporters.networks import Network, build_network
from fishtrack_exporters.networks.cpu_layers import use_cpu_layers
from fishtrack_exporters.networks.faster_rcnn import imagenet_weights
from fishtrack_exporters.recipes import Recipe

_WARM_UP = 0.05  # shares of the whole run
_GENTLE_FROM = 0.85
_LARGEST_GRADIENT = 35.0
SECONDS_BETWEEN_SAVES = 60.0

_AVERAGE_DECAY, _AVERAGE_RAMP = 0.9998, 2000  # YOLOX's; the ramp is in steps
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 2**30


class MovingAverage:
    """A copy of a network whose weights follow it slowly. It is YOLOX's `ModelEMA`, in one call a step."""

    def __init__(self, network: Network) -> None:
        self.network, self.updates = deepcopy(network).eval().requires_grad_(False), 0
        self._own, self._followed = (
            [tensor for tensor in each.state_dict().values() if tensor.is_floating_point()]
            for each in (self.network, network)
        )

    def update(self) -> None:
        self.updates += 1
        decay = _AVERAGE_DECAY * (1 - math.exp(-self.updates / _AVERAGE_RAMP))
        torch._foreach_lerp_(self._own, self._followed, 1 - decay)


class Learner:
    """A network with its optimiser and the moving average of its weights."""

    def __init__(self, network: Network, recipe: Recipe, device: torch.device, bf16: bool) -> None:
        self.network = network.to(device).train()
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.average = MovingAverage(network)
        if device.type == "cpu" and not bf16:
            use_cpu_layers(network)
        self._device, self._bf16 = device, bf16
        for layer in network.last_layers():
            layer.register_forward_hook(lambda _layer, _inputs, output: output.float())
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": recipe.decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0},
        ]
        self.optimiser = (
            torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=True, foreach=True)
            if recipe.optimiser == "sgd"
            else torch.optim.AdamW(groups, betas=(recipe.momentum, 0.99), foreach=True)
        )

    def learn(self, batch: Sequence[tuple[Image, Boxes]], rate: float) -> float:
        """Take one step, and return the loss before it."""
        images = torch.from_numpy(np.stack([image for image, _ in batch])).to(self._device)
        boxes = [torch.tensor(rows, dtype=torch.float32, device=self._device) for _, rows in batch]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            loss = self.network.loss(images.permute(0, 3, 1, 2).float(), boxes)
        self.optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call, unused-ignore]
        if not torch.nn.utils.clip_grad_norm_(self._parameters, _LARGEST_GRADIENT, foreach=True).isfinite():
            raise FishtrackError("Training diverged. Start again with a lower --learning-rate.")
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.average.update()
        return loss.item()

    def store(self, run: Checkpoint) -> None:
        run.weights = self.average.network.state_dict()
        state = {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}
        run.unfinished = state if run.progress < 1 else {}

    def restore(self, run: Checkpoint) -> None:
        self.network.load_state_dict(run.unfinished["network"])
        self.optimiser.load_state_dict(run.unfinished["optimiser"])
        self.average.network.load_state_dict(run.weights)
        self.average.updates = len(run.losses)


def fit(
    dataset: Dataset,
    recipe: Recipe,
    path: Path,
    *,
    device: str = "auto",
    on_step: Callable[[Checkpoint], None] = lambda run: None,
) -> Checkpoint:
    """Train, saving to `path` every minute. If it holds the start of the same run, carry on from there."""
    pictures = Pictures(dataset, recipe)
    run = Checkpoint(recipe, dataset.classes, dataset.fingerprint)
    if path.exists():
        run = _resumed(run, path)
    run.dataset, run.label_format = dataset.origin
    run.probe = str(dataset.busiest_held_out)
    if run.progress >= 1:
        return run
    _keep_freed_memory()
    learner = _learner(run, choose_device(device))
    path.parent.mkdir(parents=True, exist_ok=True)
    steps, budget = recipe.total_steps(len(dataset.train)), 60 * (recipe.minutes or math.inf)
    started, saved_at = time.monotonic() - run.seconds, -math.inf
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        while run.progress < 1:
            step = len(run.losses)
            torch.manual_seed(hash((recipe.seed, step)))  # Faster R-CNN samples its regions at random
            numbers = range(step * recipe.batch, (step + 1) * recipe.batch)
            batch = list(pool.map(partial(pictures.make, gentle=run.progress >= _GENTLE_FROM), numbers))
            run.losses.append(learner.learn(batch, learning_rate(recipe, max(run.progress, 0.5 / steps))))
            run.seconds = time.monotonic() - started
            run.progress = min(1.0, max((step + 1) / steps, run.seconds / budget))
            if run.progress == 1 or run.seconds - saved_at >= SECONDS_BETWEEN_SAVES:
                learner.store(run)
                run.save(path)
                saved_at = run.seconds
            on_step(run)
    return run


def learning_rate(recipe: Recipe, progress: float) -> float:
    """A straight rise, then half a cosine down to the final rate."""
    if progress < _WARM_UP:
        return recipe.learning_rate * progress / _WARM_UP
    fallen = (1 - math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
    return recipe.learning_rate * (1 - fallen * (1 - recipe.final_rate))


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present and f"{name}:0" not in present:
        raise InputError(f"PyTorch cannot train on {name!r} here. It has {', '.join(present)}.")
    return torch.device(name)


def _bf16_pays(device: torch.device) -> bool:
    """Only with instructions for it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, which clears its pages again in the next step."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, _KEPT_BYTES)


def _learner(run: Checkpoint, device: torch.device) -> Learner:
    recipe = run.recipe
    torch.manual_seed(recipe.seed)
    network = build_network(recipe, len(run.classes))
    if not run.losses and recipe.weights != "random":
        if recipe.weights:
            start_from(network, read_weights(Path(recipe.weights)))
        elif recipe.network == "faster-rcnn":
            start_from(network, imagenet_weights())
    learner = Learner(network, recipe, device, _bf16_pays(device))
    if run.losses:
        learner.restore(run)
    return learner


def _resumed(fresh: Checkpoint, path: Path) -> Checkpoint:
    run = Checkpoint.load(path)
    wanted = asdict(fresh.recipe)
    changes = [f"{name} {value}" for name, value in asdict(run.recipe).items() if value != wanted[name]]
    if run.fingerprint != fresh.fingerprint:
        changes.append("other labels")
    if changes:
        raise InputError(
            f"{path.parent} holds another run, with {', '.join(changes)}. "
            f"Choose a new folder with -o. To build on that run, add --weights {path}."
        )
    return run
