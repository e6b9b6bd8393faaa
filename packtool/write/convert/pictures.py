"""Files and arrays of gray or RGB, as the pixels that a recipe wants."""

from dataclasses import dataclass

from packtool.arrays import Array
from packtool.errors import SampleError
from packtool.images import decode, traits
from packtool.pack import Recipe
from packtool.write.convert import arrays
from packtool.write.options import bounds_of


@dataclass(frozen=True)
class PictureReading:
    """Its members are a Preparation's."""

    recipe: Recipe
    max_pixels: int
    stated_range: str | None
    refuses_colour: bool

    def pixels_of(self, image: bytes | Array, reduction: int = 1) -> decode.Decoded:
        """Raises BadImage or SampleError."""
        if isinstance(image, bytes):
            return self._from_file(image, reduction)
        decode.check_pixels(image.shape[0], image.shape[1], self.max_pixels)
        self._check_gray(image)
        found: list[str] = []
        return decode.Decoded(arrays.pixels_of(image, self.recipe, self.stated_range, found), 1, found)

    def _check_gray(self, image: Array) -> None:
        if self.refuses_colour and (image[:, :, :3] != image[:, :, :1]).any():
            raise SampleError("it is in colour, and the images that were tried are gray. Pass --color rgb or gray")

    def _from_file(self, data: bytes, reduction: int) -> decode.Decoded:
        recipe, stated = self.recipe, self.stated_range
        if recipe.input_range == "normalized":
            raise SampleError("it is an image file, and only arrays can be normalised already (--input-range)")
        decoded = decode.decode(data, self.max_pixels, recipe.background, bool(stated) or recipe.normalized, reduction)
        found = decoded.traits
        self._check_gray(decoded.image.values if isinstance(decoded, decode.DeepDecoded) else decoded.image)
        if isinstance(decoded, decode.DeepDecoded):
            values, white, alpha = decoded.image
            if not stated and white is None:
                raise SampleError(decode.NO_RANGE)
            if not stated and white == 65535:
                found += traits.darkness(values.max())
            pixels = arrays.scaled(values, alpha, stated or f"0-{white}", recipe, found)
        elif (
            stated
            and stated != "0-255"
            and bounds_of(stated)[1] <= 255
            and (bounds_of(stated)[1] > 1 or (stated == "0-1" and decoded.image.max() <= 1))
        ):
            pixels = arrays.scaled(decoded.image, None, stated, recipe, found)
        else:
            pixels = decode.with_channels(decoded.image, recipe.channels)
            if stated and stated != "0-255":  # it is the range of the source's deeper files
                found.append(traits.OWN_RANGE)
            elif not stated and "JPEG" not in found and arrays.is_zero_and_one(pixels):
                found.append(traits.ZERO_AND_ONE)
        return decode.Decoded(pixels, decoded.orientation, found)
