"""Sentence embeddings, for paraphrases and translations."""

from __future__ import annotations

import functools
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError, require

# A tokenizer cannot be shared between threads, and torch uses every core by itself.
_LOCK = threading.Lock()


@functools.lru_cache(maxsize=1)
def load_model(name: str) -> Any:
    library = require("sentence_transformers", "--semantic", package="sentence-transformers")
    import torch

    try:
        # Building a model draws initial weights, which would move the user's random state.
        with torch.random.fork_rng(devices=[]):
            return library.SentenceTransformer(name)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load the model {name!r}: {reason}",
            hint="give a sentence-transformers model from huggingface.co, or a folder that has one",
        ) from error


def embed(name: str, texts: list[str]) -> NDArray[np.float32]:
    """A unit vector for each text."""
    encodable = [text.encode("utf-8", "replace").decode() for text in texts]
    with _LOCK:
        vectors = load_model(name).encode(
            encodable, normalize_embeddings=True, show_progress_bar=False
        )
    return np.asarray(vectors, dtype=np.float32)
