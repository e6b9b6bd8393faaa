"""What every step has. A step is a frozen value that holds its checked arguments; its methods are for the Reader."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from packtool.augment import arguments
from packtool.augment.plan import Samples
from packtool.errors import OptionError
from packtool.kernel.canvas import Size

if TYPE_CHECKING:
    from packtool.augment.mixing import MixedSamples


@dataclass(frozen=True)
class Step:
    _moves_pixels: ClassVar[bool] = False
    _sets_size: ClassVar[bool] = False  # then the pack's default crop is not applied
    _may_follow_normalize: ClassVar[bool] = False  # it gives the same before and after
    _mixes: ClassVar[bool] = False
    _erases: ClassVar[bool] = False  # as the image is normalised, so only erasing can come after it
    _is_flip: ClassVar[bool] = False
    _mirrors: ClassVar[bool] = False  # at times, though it is no flip
    _needs_bytes: ClassVar[bool] = False  # gray or RGB of 8 bits
    _hides_targets: ClassVar[bool] = False  # it moves pixels in a way that no box or mask can follow
    _distorts: ClassVar[bool] = False  # only masks that the kernel draws can follow it
    _changes_targets: ClassVar[bool] = False  # though it moves no pixel
    _drops_objects: ClassVar[bool] = False
    _joins: ClassVar[bool] = False  # it brings other samples' pixels and objects into the picture
    _overlays: ClassVar[bool] = False  # and those lie over the sample's own
    _cuts_out: ClassVar[bool] = False  # by their masks
    _sizes_batches: ClassVar[bool] = False  # it gives the images of a batch one size, which may not be the next batch's
    _draws: ClassVar[bool] = True  # random numbers, beside its chance and its interpolation

    def __post_init__(self) -> None:
        """Check the arguments, and keep each in one form."""
        try:
            checked = self._checked()
            for name, value in vars(self).items():
                if name in arguments.SHARED and name not in checked:
                    checked[name] = arguments.SHARED[name](name, value)
            for name, value in checked.items():
                object.__setattr__(self, name, value)
        except OptionError as error:
            raise OptionError(f"{type(self).__name__}: {error}") from None

    def _checked(self) -> dict[str, object]:
        """The arguments that have a meaning of their own in this step."""
        return {}

    @property
    def _is_random(self) -> bool:
        """Whether it may do something else to a sample from one epoch to the next."""
        return self._draws or 0 < getattr(self, "p", 1) < 1 or getattr(self, "interpolation", "") == "random"

    @property
    def _mask_fill(self) -> int | None:
        """What it pads masks with, where that is not the pack's to say."""
        return None

    def _plan(self, samples: Samples) -> None:
        raise NotImplementedError

    def _mix(self, samples: "MixedSamples") -> None:
        raise NotImplementedError

    def _size_after(self, size: Size | None) -> Size | None:
        """None stands for sizes that vary."""
        return size

    def _leaves(self) -> Iterator["Step"]:
        """This step, or those inside it."""
        yield self

    def _random_steps(self) -> Iterator["Step"]:
        """The outermost of them that draw."""
        if self._is_random:
            yield self


@dataclass(frozen=True)
class ChanceStep(Step):
    """A step that has a `p`, and leaves the other samples alone."""

    def _plan(self, samples: Samples) -> None:
        self._apply(samples.by_chance(vars(self)["p"]))

    def _apply(self, samples: Samples) -> None:
        raise NotImplementedError
