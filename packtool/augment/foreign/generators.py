"""Seeds whatever a foreign step may draw from, so that its draws are those of its sample and not of its process."""

import contextlib
import functools
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from packtool.augment.origins import descends_from
from packtool.kernel.draws import key_of

_MOST_SEARCHED, _LONGEST_LIST = 20_000, 256


class Generators:
    """The global ones of Python, NumPy, PyTorch and OpenCV, and those that the steps keep for themselves.

    Every Albumentations object has its own, even one that only a lambda refers to.
    """

    def __init__(self, steps: Iterable[object]) -> None:
        self._torch, self._cv2 = sys.modules.get("torch"), sys.modules.get("cv2")
        self._kinds = random.Random, np.random.RandomState, np.random.Generator, getattr(self._torch, "Generator", ())
        found, shared = list(self._search(list(steps))), (np.random.default_rng(), random.Random())
        self._of_albumentations = [each for each in found if not isinstance(each, self._kinds)]
        self._shared, self._found = shared, [each for each in found if isinstance(each, self._kinds)]
        self._found += shared if self._of_albumentations else ()

    def _search(self, waiting: list[object]) -> Iterator[Any]:
        seen: set[int] = set()
        for each in waiting:  # which grows meanwhile
            if id(each) in seen or isinstance(each, types.ModuleType | type) or len(seen) > _MOST_SEARCHED:
                continue
            seen.add(id(each))
            if isinstance(each, self._kinds) or _has_albumentations_state(each):
                yield each
            waiting += _referred_to_by(each)

    def seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if self._torch:
            self._torch.default_generator.manual_seed(seed)
        if self._cv2:
            self._cv2.setRNGSeed(seed % 2**31)
        for each in self._of_albumentations:
            each.random_generator, each.py_random = self._shared
        for number, each in enumerate(self._found, 1):
            own = key_of(seed, number)
            if isinstance(each, np.random.Generator):
                each.bit_generator.state = _state_for(each.bit_generator, own)
            elif isinstance(each, random.Random | np.random.RandomState):
                each.seed(own % 2**32)
            else:
                each.manual_seed(own % 2**63)


def _state_for(bits: Any, seed: int) -> Any:
    """Making a generator takes longer than many a step, so the usual one's state is written out."""
    if not isinstance(bits, np.random.PCG64):
        return type(bits)(seed).state
    state = {"state": seed << 64 | key_of(seed), "inc": 2 * seed + 1}
    return {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}


def _has_albumentations_state(given: object) -> bool:
    return descends_from(given, "albumentations") and hasattr(given, "set_random_state")


def _referred_to_by(given: Any) -> list[object]:
    if isinstance(given, dict | list | tuple):
        return [] if len(given) > _LONGEST_LIST else list(given.values() if isinstance(given, dict) else given)
    if isinstance(given, types.MethodType):
        return [given.__self__, given.__func__]
    if isinstance(given, functools.partial):
        return [given.func, given.args, given.keywords]
    if isinstance(given, types.FunctionType):
        named = [given.__globals__.get(name) for name in _names_in(given.__code__)]
        return [*named, *(given.__closure__ or ()), given.__defaults__, given.__kwdefaults__]
    if isinstance(given, types.CellType):
        with contextlib.suppress(ValueError):  # its variable has no value yet
            return [given.cell_contents]
    replaced = ("random_generator", "py_random", "params") if _has_albumentations_state(given) else ()
    own = [value for name, value in getattr(given, "__dict__", {}).items() if name not in replaced]
    return [*own, *(vars(type(given)).values() if callable(given) else ())]


def _names_in(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


@contextlib.contextmanager
def global_states_kept() -> Iterator[None]:
    """Around foreign steps that run in the caller's own process."""
    torch, states = sys.modules.get("torch"), (random.getstate(), np.random.get_state())
    of_torch = torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(of_torch)
