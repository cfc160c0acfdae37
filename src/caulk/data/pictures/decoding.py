"""From a file, its bytes, an array or a Pillow image to what is compared and shown of it."""

from __future__ import annotations

import base64
import functools
import io
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from caulk.core.errors import require
from caulk.data.pictures.matching import SIDE, SMALLEST

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".jp2"),
)
MOST_PIXELS = 150_000_000
"""A file of a few kilobytes can claim gigabytes of pixels."""

# Pillow would also hand PostScript to Ghostscript, whatever the file is called.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM", "JPEG2000")
_CHANNELS = (1, 3, 4)
_SHOWN = 112


class Unreadable(Exception):
    """Its text says why."""


class Pictures:
    """Some images as they are compared."""

    vectors: NDArray[np.float32] | None = None

    def __init__(self, cells: Sequence[Any]) -> None:
        self.keys = [""] * len(cells)
        """Equal for equal pixels, and `""` for an image that could not be read."""
        self.thumbnails = np.zeros((len(cells), SIDE, SIDE), np.uint8)
        """In grey; black for an image that is too small to have near-copies."""
        self.faults: dict[int, str] = {}
        self.small = 0
        for at, cell in enumerate(cells):
            try:
                image, self.keys[at] = decode(cell)
            except Unreadable as error:
                self.faults[at] = str(error)
                continue
            if min(image.size) < SMALLEST:
                self.small += 1
            else:
                self.thumbnails[at] = thumbnail(image)


@functools.cache
def pillow(module: str = "Image") -> Any:
    return require(f"PIL.{module}", "comparing images", package="pillow")


def is_image_array(shape: Sequence[int]) -> bool:
    """Height and width, with or without channels before or after them."""
    return len(shape) == 2 or (len(shape) == 3 and bool({shape[0], shape[2]} & set(_CHANNELS)))


def thumbnail(image: Any) -> NDArray[np.uint8]:
    grey = image.convert("L").resize((SIDE, SIDE), pillow().Resampling.BICUBIC, reducing_gap=4)
    return np.frombuffer(grey.tobytes(), np.uint8).reshape(SIDE, SIDE)


def thumbnails_of(images: NDArray[Any]) -> NDArray[np.uint8]:
    """Those of a whole array at once, each stretched from black to white. It needs no Pillow."""
    grey = images.astype(np.float32)
    if grey.ndim == 4:
        colours = (grey if grey.shape[3] in _CHANNELS else np.moveaxis(grey, 1, 3))[..., :3]
        grey = colours @ np.array([0.3, 0.59, 0.11], np.float32)[: colours.shape[3]]
    grey = _resampling(grey.shape[1]) @ np.nan_to_num(grey) @ _resampling(grey.shape[2]).T
    grey -= grey.min(axis=(1, 2), keepdims=True)
    grey *= 255 / grey.max(axis=(1, 2), keepdims=True).clip(1e-20)
    return grey.round().astype(np.uint8)


def _resampling(length: int) -> NDArray[np.float32]:
    centres = (np.arange(SIDE) + 0.5) * length / SIDE - 0.5
    weights = (1 - np.abs(centres[:, None] - np.arange(length)) / max(length / SIDE, 1)).clip(0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def preview(cell: Any) -> str | None:
    """A small copy as a `data:` address, unless the file has gone since it was compared."""
    try:
        image, out = decode(cell)[0].copy(), io.BytesIO()
    except Unreadable:
        return None
    image.thumbnail((_SHOWN, _SHOWN))
    image.save(out, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(out.getvalue()).decode()


def decode(cell: Any) -> tuple[Any, str]:
    """The image as it is seen, upright and in RGB, and a hash of all its pixels."""
    library, digest = pillow(), xxhash.xxh3_128()
    if cell is None:
        raise Unreadable("the cell is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            if isinstance(cell, str | bytes):
                cell = _loaded(cell, digest)
            if isinstance(cell, library.Image) and cell.mode[0] in "IF":
                cell = np.asarray(cell)
            image = cell if isinstance(cell, library.Image) else _from_array(cell, digest)
            image = _on_white(image, digest)
            digest.update(b"%dx%d" % image.size)
            digest.update(image.tobytes())
    except library.UnidentifiedImageError:
        raise Unreadable("it is not an image in a known format") from None
    except library.DecompressionBombError:
        raise Unreadable("it has so many pixels that it may be a decompression bomb") from None
    # What a damaged file raises depends on the format and on where the damage is.
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise Unreadable(reason[:1].lower() + reason[1:200]) from None
    return image, digest.hexdigest()


def _loaded(source: str | bytes, digest: Any) -> Any:
    library = pillow()
    if isinstance(source, str) and not os.path.isfile(source):
        raise Unreadable("caulk downloads nothing" if "://" in source else "there is no such file")
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        library.init()
        image = library.open(file, formats=[it for it in _FORMATS if it in library.OPEN])
        if image.width * image.height > MOST_PIXELS:
            raise library.DecompressionBombError
        # A camera's second frame is only a preview.
        has_more = getattr(image, "is_animated", False) and image.format != "MPO"
        image.load()
        pillow("ImageOps").exif_transpose(image, in_place=True)
        if has_more:
            # Only the first frame is decoded, and the others must be equal too.
            file.seek(0)
            digest.update(file.read())
    return image


def _from_array(cell: Any, digest: Any) -> Any:
    pixels = np.asarray(cell)
    if pixels.dtype.kind not in "biuf" or not pixels.size or not is_image_array(pixels.shape):
        raise Unreadable(f"an array of {pixels.dtype} in the shape {pixels.shape} is no image")
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.dtype != np.uint8:
        pixels = _as_bytes(pixels, digest)
    return pillow().fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _as_bytes(pixels: NDArray[Any], digest: Any) -> NDArray[np.uint8]:
    """Values that are not bytes in disguise go into the hash, and are stretched to be seen."""
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    scaled = values * 255 if high <= 1 and pixels.dtype.kind in "bf" else values
    if low < 0 or high > 255 or np.abs(scaled - scaled.round()).max() > 1e-3:
        digest.update(np.ascontiguousarray(pixels, np.float64).data)
        scaled = (values - low) * (255 / (high - low or 1))
        # A fourth channel of measurements is no transparency.
        scaled = scaled[..., :3] if scaled.ndim == 3 else scaled
    return scaled.round().astype(np.uint8)


def _on_white(image: Any, digest: Any) -> Any:
    if image.has_transparency_data and (image := image.convert("RGBA")).getextrema()[3][0] < 255:
        digest.update(image.tobytes())
        image = pillow().alpha_composite(pillow().new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB")
