"""OWL-ViT, asked one question for good: where are the fish? That leaves a plain detector with no text."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants, snapshot_download, try_to_load_from_cache
from safetensors import SafetensorError
from torch import Tensor, nn

from fishtrack.errors import FishtrackError, InputError, needs_extra
from fishtrack_backends.libraries import one_line

HUB_NAME = "google/owlvit-base-patch32"
_DOWNLOAD = "about 615 MB, Apache-2.0"
_FILES = (
    "config.json",
    "merges.txt",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "vocab.json",
)
_QUERY = "a photo of a fish"


class OwlVit(nn.Module):
    """From (B, 3, size, size) normalised RGB to a box and a logit for each patch.

    Boxes are (B, patches, 4) centres and sizes, as shares of the input. Logits are (B, patches, 1).
    """

    query: Tensor

    def __init__(self, model: Any, tokens: Tensor) -> None:
        super().__init__()
        self.size: int = model.config.vision_config.image_size
        with torch.no_grad():
            query = model.owlvit.text_projection(model.owlvit.text_model(input_ids=tokens).pooler_output)
        self.register_buffer("query", query[None])
        del model.owlvit.text_model
        self.model = model
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        grid = self.model.image_embedder(images)[0]
        patches = grid.flatten(1, 2)
        return self.model.box_predictor(patches, grid), self.model.class_predictor(patches, self.query)[0]


def load_owlvit(folder: Path | None, say: Callable[[str], None]) -> OwlVit:
    """From a folder with a copy of the model's files, or else from Hugging Face."""
    with needs_extra("train"):
        import transformers

    if folder is not None and not (folder / "config.json").is_file():
        raise InputError(f"{folder} is not a copy of {HUB_NAME}: it has no config.json.")
    folder = folder or _downloaded(say)
    library: Any = transformers
    library.logging.disable_progress_bar()
    try:
        if (
            kind := library.AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
        ) != "owlvit":
            raise ValueError(f"it holds a model of the type {kind!r}")
        model, report = library.OwlViTForObjectDetection.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:  # they would be left random
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        if not any((folder / name).is_file() for name in ("vocab.json", "tokenizer.json")):
            raise ValueError("it has no vocab.json")  # every word would be the unknown one
        tokens = library.AutoTokenizer.from_pretrained(folder)(_QUERY, return_tensors="pt").input_ids
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder} is not a whole copy of {HUB_NAME}: {one_line(error)}") from None
    return OwlVit(model, tokens)


def _downloaded(say: Callable[[str], None]) -> Path:
    """The cache is used without asking the hub, so a second run needs no network."""
    cached = [try_to_load_from_cache(HUB_NAME, name) for name in _FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    say(f"Downloading {HUB_NAME} ({_DOWNLOAD}) from Hugging Face, once, to {constants.HF_HUB_CACHE}.")
    try:
        return Path(snapshot_download(HUB_NAME, allow_patterns=list(_FILES)))
    except Exception as error:  # those of the hub's HTTP library share no base with its own
        raise FishtrackError(
            f"Could not download {HUB_NAME} from Hugging Face ({one_line(error)}). "
            "Try again, or give a folder with a copy of it: --owlvit FOLDER."
        ) from None
