"""An image as features: cut into patches, and rebuilt with some filled in."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError, require_count
from whycert.subspace.designs import Masks
from whycert.subspace.origin import Kind, Origin, PatchGrid

Container = Literal["array", "tensor", "pillow"]

_PATCHES_A_SIDE = 14
_MOST_CHANNELS = 4  # More are taken for a mistake, unless the user says where they are.
_IMAGES = "a Pillow image, a file's path, or an array or tensor with 2 or 3 dimensions"


@dataclass(frozen=True, kw_only=True)
class Patches:
    """The features of an image are its patches, counted row by row.

    The base model gets a list of Pillow images if it was given one or a path, and otherwise a
    stacked array or tensor, in the layout and dtype that it was given.

    Parameters
    ----------
    size
        A patch's side in pixels, or its (height, width). By default 14 patches span the longer
        side, which gives 16 pixels on an image of 224.
    fill
        The value of a dropped pixel, or one for each channel, in the image's own units.
    channels
        Whether the channels come "first" or "last". By default they are first in a torch tensor
        and last in anything else.
    """

    size: int | tuple[int, int] | None = None
    fill: float | Sequence[float] = 0
    channels: Literal["first", "last"] | None = None

    kind: ClassVar[Kind] = "patch"
    noun: ClassVar[str] = "image"
    shrinks: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._sides(default=1)
        if self.channels not in (None, "first", "last"):
            raise InputError(f"channels must be 'first' or 'last'; got {self.channels!r}.")

    def split(self, given: Any, name: str = "The image") -> "SplitImage":
        """Check an image and cut it up."""
        pixels, container = read_pixels(given, name)
        first = self.channels == "first" if self.channels else container == "tensor"
        first = first and pixels.ndim == 3 and container != "pillow"
        pixels = np.moveaxis(pixels, 0, -1) if first else pixels
        if pixels.ndim == 3 and pixels.shape[2] > _MOST_CHANNELS and not self.channels:
            raise InputError(
                f"{name} would have {pixels.shape[2]} channels. Pass one image, and say where its "
                "channels are: Patches(channels='first') or Patches(channels='last')."
            )
        height, width = pixels.shape[:2]
        grid = PatchGrid(height, width, *self._sides(-(-max(height, width) // _PATCHES_A_SIDE)))
        return SplitImage(pixels, grid, self._fill(pixels), container, channels_first=first)

    def several(self, given: Any) -> Iterable[Any] | None:
        """The images in a list or stack of them, or None if this is not one.

        An array of 3 dimensions is one image, so pass a stack of grey images as a list.
        """
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            return None
        return None if getattr(given, "ndim", None) in (2, 3) else given

    def _sides(self, default: int) -> tuple[int, int]:
        size = default if self.size is None else self.size
        height, width = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
        return require_count("size", height, least=1), require_count("size", width, least=1)

    def _fill(self, pixels: NDArray[Any]) -> NDArray[Any]:
        fill = np.asarray(self.fill)
        if fill.dtype.kind in "biuf" and fill.shape in ((), pixels.shape[2:]):
            with np.errstate(invalid="ignore"):
                cast = fill.astype(pixels.dtype)
            if pixels.dtype.kind == "f" or np.array_equal(cast, fill):
                return cast
        raise InputError(
            f"fill={self.fill!r} does not fit pixels of dtype {pixels.dtype} and shape "
            f"{pixels.shape}. Give one value in the image's own units, or one for each channel."
        )


class SplitImage:
    """An image's patches."""

    def __init__(
        self,
        pixels: NDArray[Any],
        grid: PatchGrid,
        fill: NDArray[Any],
        container: Container,
        *,
        channels_first: bool,
    ) -> None:
        self.pixels, self._grid, self._fill = pixels, grid, fill
        self._container, self._channels_first = container, channels_first
        self.names = tuple(f"row {row}, column {at}" for row, at in np.ndindex(grid.shape))
        self.origin, self.copy_bytes = Origin("patch", grid=grid), 2 * pixels.nbytes

    def key(self, mask: Masks) -> bytes:
        """The mask itself."""
        return np.packbits(mask).tobytes()

    def rebuild(self, masks: Masks) -> Any:
        """For each mask, the image with the dropped patches filled."""
        grid = self._grid
        kept = masks.reshape(-1, *grid.shape)
        kept = kept[:, np.arange(grid.height) // grid.patch_height]
        kept = kept[:, :, np.arange(grid.width) // grid.patch_width]
        kept = kept[..., None] if self.pixels.ndim == 3 else kept
        images = np.where(kept, self.pixels, self._fill)
        if self._container == "pillow":
            return [sys.modules["PIL.Image"].fromarray(image) for image in images]
        images = np.ascontiguousarray(
            np.moveaxis(images, -1, 1) if self._channels_first else images
        )
        return sys.modules["torch"].from_numpy(images) if self._container == "tensor" else images

    def whole(self) -> Any:
        """The image with every patch kept."""
        return self.rebuild(np.ones((1, len(self.names)), bool))


def read_pixels(image: Any, name: str) -> tuple[NDArray[Any], Container]:
    """An image's checked pixels, and what held them."""
    container: Container = "array"
    torch, pillow = sys.modules.get("torch"), sys.modules.get("PIL.Image")
    if isinstance(image, str | PathLike) or (pillow and isinstance(image, pillow.Image)):
        image, container = _read_picture(image, name), "pillow"
    elif torch and isinstance(image, torch.Tensor):
        image = image.float() if image.dtype == torch.bfloat16 else image  # NumPy lacks it.
        image, container = image.numpy(force=True), "tensor"
    if not isinstance(image, np.ndarray):
        raise InputError(f"{name} must be {_IMAGES}, but got a {type(image).__name__}.")
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be {_IMAGES}, but has shape {image.shape} and dtype {image.dtype}."
        )
    return image, container


def _read_picture(image: Any, name: str) -> NDArray[Any]:
    from PIL import Image, ImageOps

    if not isinstance(image, Image.Image):
        try:
            with Image.open(image) as opened:
                image = ImageOps.exif_transpose(opened)
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{name} cannot be opened ({error}). Pass {_IMAGES}.") from None
    # The numbers of any other mode, such as a palette's, would not come back as the same colours.
    plain = image.mode in ("L", "RGB", "RGBA", "I;16", "I", "F")
    return np.asarray(image if plain else image.convert("RGB"))
