"""What a framework decides for a Reader."""

import secrets
from collections.abc import Hashable

from packtool.read.settings import Delivery, Settings

SEED_BITS = 53  # so that a state is exact as JSON in any language


class Backend:
    """Where a seed comes from, and how batches reach the caller. This one is NumPy's."""

    dtypes: tuple[str, ...] = ("float32", "float16", "uint8")

    def draw_seed(self) -> int:
        return secrets.randbits(SEED_BITS)

    def check(self, settings: Settings) -> None:
        """Raises if it can't deliver these."""

    def destination(self) -> Hashable:
        """Where the next loop's batches go. A delivery serves for as long as this stays the same."""
        return None

    def delivery(self, settings: Settings) -> Delivery:
        return Delivery(settings.augmentation.formats(settings.fields), settings.transform, None)

    def close(self) -> None:
        pass
