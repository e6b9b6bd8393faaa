"""An example of a store, which keeps 4 bits of each value."""

import numpy as np

from packtool.stores import Store


class Nibbles(Store):
    is_plain = False
    description = "cut to 4 bits"

    def encode(self, image, recipe):
        high = np.append(image.ravel() >> 4, np.uint8(0))
        return high[:-1:2] << 4 | high[1::2], None  # or the sum of the squared errors, for the manifest's PSNR

    def length(self, heights, widths, pixel_bytes):
        return (heights * widths * pixel_bytes + 1) // 2

    def bytes_of_rows(self, lengths, heights, first, end):
        return 0, lengths

    def decode(self, data, shape, dtype):
        return np.stack([data >> 4, data & 15], axis=1).ravel()[: np.prod(shape)].reshape(shape) * np.uint8(17)

    def expected_error(self, image, recipe):
        return 8


STORE = Nibbles()
