"""Which of a sample's images a step changes. Whatever moves pixels moves them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from packtool.augment.containers import Compose
from packtool.augment.plan import Samples
from packtool.augment.step import Step
from packtool.errors import OptionError, printable, some
from packtool.pack import IMAGE, Role


@dataclass(frozen=True, init=False, repr=False)
class On(Compose):
    """Steps that change colours, for these roles and with the same draws. Without it they change only `image`.

    The radius of a blur is in each role's own pixels. A foreign step in it runs for each role with the same seed, if
    they have the same channels and bits.
    """

    roles: tuple[str, ...]

    def __init__(self, roles: Any, transforms: Any) -> None:
        names = [roles] if isinstance(roles, str) else roles
        if not isinstance(names, list | tuple) or not names or not all(isinstance(each, str) for each in names):
            raise OptionError(
                f'On takes the roles and then the steps, as in On(["image", "target"], steps), not {roles!r}.'
            )
        object.__setattr__(self, "roles", tuple(dict.fromkeys(names)))
        super().__init__(transforms if isinstance(transforms, list | tuple) else [transforms])

    def __repr__(self) -> str:
        return f"On({list(self.roles)}, {self.transforms})"

    def _plan(self, samples: Samples) -> None:
        samples.roles = self.roles
        super()._plan(samples)

    def _random_steps(self) -> Iterator[Step]:
        return Compose(self.transforms)._random_steps()


def check_roles(step: Step, known: Mapping[str, Role], read: Mapping[str, Role]) -> None:
    """Raises unless the roles that are `read`, beside `image`, can follow this step and all that are inside it."""
    if isinstance(step, On):
        _check_on(step, known, read)
    if isinstance(step, Compose):
        for each in step.transforms:
            check_roles(each, known, read)
        return
    for name, role in read.items():
        if step._mixes or step._joins or step._hides_targets or (step._distorts and role.scale != (1, 1)):
            remedy = "Leave one of the two out."
            if step._hides_targets and hasattr(step, "members"):
                remedy = (
                    "It moves pixels, and gets only one image. Give it them all, with Python(function, targets=True). "
                    "If it leaves every pixel in its place, use Python(function, moves_pixels=False)."
                )
            raise OptionError(f"The role {printable(name)} can't follow {step!r}. {remedy}")


def _check_on(step: On, known: Mapping[str, Role], read: Mapping[str, Role]) -> None:
    if unknown := [name for name in step.roles if name not in known]:
        raise OptionError(f"On names the role {printable(unknown[0])}, and the pack has only {some(list(known), 20)}.")
    pictures = [name for name in (IMAGE, *read) if not known[name].recipe.depth]
    moving = [leaf for leaf in step._leaves() if leaf._moves_pixels]
    if moving and (others := [name for name in pictures if name not in step.roles]):
        raise OptionError(
            f"{moving[0]!r} moves pixels, so {printable(others[0])} must move too, and On leaves it out. Take that "
            "step out of On."
        )
