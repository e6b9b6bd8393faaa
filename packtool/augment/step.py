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
    _is_flip: ClassVar[bool] = False
    _drops_objects: ClassVar[bool] = False
    _draws: ClassVar[bool] = True  # random numbers, beside those of its interpolation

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
        """Whether it may put a sample's pixels in other places from one epoch to the next."""
        return self._draws and not (self._is_flip and vars(self)["p"] in (0, 1))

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


@dataclass(frozen=True)
class ChanceStep(Step):
    """A step that has a `p`, and leaves the other samples alone."""

    def _plan(self, samples: Samples) -> None:
        self._apply(samples.by_chance(vars(self)["p"]))

    def _apply(self, samples: Samples) -> None:
        raise NotImplementedError
