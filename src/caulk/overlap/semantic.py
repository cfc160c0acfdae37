"""Embeddings: of sentences, for paraphrases and translations, and of images, for other shots."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError, require
from caulk.data.pictures.decoding import decode, pillow
from caulk.overlap.settings import Settings
from caulk.overlap.sources import Rows

Vectors = NDArray[np.float32]

# A tokenizer cannot be shared between threads, and torch uses every core by itself.
_LOCK = threading.Lock()
_IMAGES_AT_ONCE = 16
_IMAGE_SIDE = 224


@contextlib.contextmanager
def _loading(name: str, kind: str) -> Iterator[Any]:
    library = require("sentence_transformers", "--semantic", package="sentence-transformers")
    import torch

    try:
        # Building a model draws initial weights, which would move the user's random state.
        with torch.random.fork_rng(devices=[]):
            yield library
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load the model {name!r}: {reason}",
            hint=f"give {kind} from huggingface.co, or a folder that has one",
        ) from error


@functools.lru_cache(maxsize=1)
def _text_model(name: str) -> Any:
    with _loading(name, "a sentence-transformers model") as library:
        return library.SentenceTransformer(name)


@functools.lru_cache(maxsize=1)
def _image_model(name: str) -> tuple[Any, dict[str, Any]]:
    with _loading(name, "a vision model of transformers, such as a DINOv2 or a ViT,"):
        import torch
        import transformers

        # The model's own processor would need torchvision, and would cut off the image's edges.
        options = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
        model = getattr(model, "vision_model", model)
        return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), options


def embed(settings: Settings, shown: Sequence[Any]) -> Vectors:
    """A unit vector for each text or image."""
    with _LOCK:
        return (_of_images if settings.is_images else _of_texts)(str(settings.model), shown)


def embed_rows(settings: Settings, rows: Rows, keys: Sequence[str]) -> Vectors:
    """The same, with zeros for the rows that are empty."""
    filled = [at for at, key in enumerate(keys) if key]
    found = embed(settings, list(map(rows.shown, filled))) if filled else np.zeros((0, 0))
    vectors = np.zeros((len(rows), found.shape[1]), np.float32)
    vectors[filled] = found
    return vectors


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def _of_texts(name: str, texts: Sequence[str]) -> Vectors:
    vectors = _text_model(name).encode(
        list(map(_encodable, texts)), normalize_embeddings=True, show_progress_bar=False
    )
    return np.asarray(vectors, dtype=np.float32)


def _of_images(name: str, cells: Sequence[Any]) -> Vectors:
    model, options = _image_model(name)
    import torch

    size, parts = (_IMAGE_SIDE, _IMAGE_SIDE), []
    mean, spread = (np.float32(options.get(it, 0.5)) for it in ("image_mean", "image_std"))
    for start in range(0, len(cells), _IMAGES_AT_ONCE):
        images = (decode(cell)[0] for cell in cells[start : start + _IMAGES_AT_ONCE])
        pixels = np.stack([it.resize(size, pillow().Resampling.BICUBIC) for it in images])
        inputs = torch.from_numpy((pixels / np.float32(255) - mean) / spread).permute(0, 3, 1, 2)
        with torch.inference_mode():
            output = model(pixel_values=inputs.to(model.device))
        tokens = output.last_hidden_state
        # A transformer has a token for the whole image, and a convolutional network a grid.
        pooled = tokens[:, 0] if tokens.ndim == 3 else tokens.mean(dim=(2, 3))
        parts.append(torch.nn.functional.normalize(pooled).cpu().numpy())
    return np.concatenate(parts)
