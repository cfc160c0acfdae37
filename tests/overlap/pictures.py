"""Made-up photographs."""

import io

import numpy as np
from PIL import Image, ImageOps


def photo(seed, size=(96, 72)):
    """Blotches of every size, as natural images have."""
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).resize(size, Image.BICUBIC)
        for side in (3, 6, 12, 24)
    ]
    return ImageOps.autocontrast(Image.fromarray(np.mean(layers, axis=0).astype(np.uint8)))


def encoded(image, format="PNG", **options):
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def save(folder, images):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(image if isinstance(image, bytes) else encoded(image))
