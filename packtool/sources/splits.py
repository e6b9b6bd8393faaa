"""What every format gives: for each split, its samples and a frozen description of them."""

import abc
import dataclasses
import math
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from packtool.amounts import format_bytes
from packtool.arrays import Array
from packtool.errors import BadImage, SampleError, SourceError
from packtool.images import decode
from packtool.images.decode import check_pixels
from packtool.kernel.canvas import Size
from packtool.pack import IMAGE
from packtool.pack.field_types import FieldType
from packtool.sources.vocabulary import is_same_split, training_first
from packtool.storage.place import Place

LONGEST_RUN = 256  # the most samples that one thread takes at a time


class SourceChangedError(SourceError):
    """Its one argument is the file or folder that is no longer as it was when the conversion began."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} changed or went away during the conversion, so no pack was published. Run the command "
            "again when the source is at rest."
        )


class ClassName(NamedTuple):
    """A label that names its class. `number` is the source's own for it, or -1. It decides the classes' order."""

    number: int
    name: str


def class_names_in(label: Any) -> list[ClassName] | None:
    """Those that a label is made of, if it is one or a list of them."""
    if isinstance(label, ClassName):
        return [label]
    return label if isinstance(label, list) else None


def in_class_order(found: Iterable[ClassName]) -> list[str]:
    return list(dict.fromkeys(each.name for each in sorted(found)))


class Sample(NamedTuple):
    """`image` is an encoded file, or H x W x C values. `stated_size` is what the annotation says of the image.

    `traits` are counted in the manifest, as those of images/traits.py are. `roles` has its other images, each in one
    of the same two forms.
    """

    image: bytes | Array
    fields: dict[str, Any]
    stated_size: Size | None = None
    traits: tuple[str, ...] = ()
    image_id: int | str | None = None
    roles: Mapping[str, bytes | Array] = {}

    @property
    def images(self) -> dict[str, bytes | Array]:
        return {IMAGE: self.image, **self.roles}

    @property
    def nbytes(self) -> int:
        """Of its images, and of the fields that are arrays."""
        total = 0
        for each in (self.image, *self.roles.values(), *self.fields.values()):
            total += len(each) if isinstance(each, bytes) else getattr(each, "nbytes", 0)
        return total


class Fault(NamedTuple):
    """Something wrong that was found while listing, such as a label without an image. It obeys --on-error.

    `is_unpaired` says that a label or an image only lacks the other. A pack that has both already needs neither.
    """

    file: Place
    spot: str
    name: str
    cause: str
    is_unpaired: bool = False

    def told(self, file: object) -> str:
        return f"{file}{', ' if self.spot else ''}{self.spot}: {self.cause}"

    def fatal(self) -> SourceError:
        """For a fault that --on-error can't skip."""
        return SourceError(f"{self.told(self.file)}.")


class PixelMetadata(NamedTuple):
    """What a source says of its own pixels."""

    input_range: str | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    default_crop: int | None = None
    value_range: tuple[float, float] | None = None


class Samples(abc.ABC):
    """Gives any one of a split's samples, to any thread. It must survive pickling, to reach other processes."""

    count: int
    stays_in_process = False  # a copy in another process would be slow or large
    is_sequential = False  # jumping about in it is slow
    part_firsts: Sequence[int] = ()  # if it is sequential, the indices that are quick to reach
    longest_run = LONGEST_RUN

    @abc.abstractmethod
    def load(self, index: int) -> Sample:
        """Raises SampleError with the cause alone. The caller adds `where`."""

    def ready_for(self, indices: Sequence[int]) -> "Samples":
        """The same samples, for one thread that is about to load these. It may have read them all at once."""
        return self

    @abc.abstractmethod
    def where(self, index: int) -> str:
        """The file and the record, for a message."""

    @abc.abstractmethod
    def stamps(self, indices: Iterable[int]) -> Iterable[str]:
        """Text that changes when one of these samples does."""

    def name(self, index: int) -> str:
        return str(index)

    def changed_at(self, index: int) -> float:
        """When this sample's file last changed, in seconds since 1970. --append decodes those that are newer than the
        pack, so where that is not known, all are decoded."""
        return math.inf

    def listed_fields(self, index: int) -> dict[str, Any] | None:
        """A sample's label and other fields, if they are known without reading a file."""
        return None


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(abc.ABC):
    """One split, and what its format says of it. It is `Indexed`, or `Streamed` if it can only be read in order."""

    classes: Sequence[str] | None = None  # what whole-number labels stand for
    is_numbered: bool = True  # the source itself holds numbers, so --classes may give them other names
    numbers_may_be_names: bool = False  # label 10 means the class called "10", if there is one
    has_class_names: bool = False  # its labels are ClassName, or lists of those, so `classes` need not be known
    class_names: Collection[ClassName] = ()  # those of all its labels, if they have been read
    label_key: str = ""  # in records: what --label-column would call the label
    is_multi_label: bool = False
    is_in_a_tables_order: bool = False
    channels: int | None = None  # set where images are arrays
    pixel_metadata: PixelMetadata = field(default_factory=PixelMetadata)
    faults: Sequence[Fault] = ()
    field_kinds: Mapping[str, FieldType] = field(default_factory=dict)  # beyond a detection set's usual four
    settled: Mapping[str, Any] = field(default_factory=dict)  # options that it has worked out. The pack records them
    category_ids: Mapping[str, int | str] = field(default_factory=dict)  # by the classes' names, if it has its own
    roles: Sequence[str] = ()  # of each sample's images after the first
    depth_roles: Collection[str] = ()  # those of them that hold depth, which may include "image"
    role_metadata: Mapping[str, PixelMetadata] = field(default_factory=dict)  # of the roles after the first
    role_settled: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # and their `settled`
    segmentation: bool = False  # its classes are those of its masks, whose ids stay as they are
    detection: bool = False
    flags_mean: str = ""  # what its field flags says of an object: "crowd", "difficult" or "occluded"
    boxes_are_relative: bool = False  # in 0..1, and not in pixels
    boxes_on: str = "stored"  # or "upright": the picture that this layout's own tools draw boxes on

    @property
    @abc.abstractmethod
    def count(self) -> int:
        """For a stream, it may be an estimate."""

    @abc.abstractmethod
    def sampled(self, count: int) -> "Indexed":
        """A source from which about this many samples can be loaded, to try them."""

    def with_samples(self, samples: Samples) -> "Indexed":
        """Other samples, of which all the same holds."""
        return Indexed(samples, **{each.name: getattr(self, each.name) for each in dataclasses.fields(Source)})


@dataclass(frozen=True, eq=False)
class Indexed(Source):
    samples: Samples

    @property
    def count(self) -> int:
        return self.samples.count

    def sampled(self, count: int) -> "Indexed":
        return self


Splits = Mapping[str, Source]
S = TypeVar("S", bound=Source)


def with_faults(splits: Mapping[str, S], faults: Iterable[Fault]) -> dict[str, S]:
    """Gives each fault to the split that its sample's path or its file's name is of, or else to the first."""
    shares: dict[str, list[Fault]] = {split: [] for split in sorted(splits, key=training_first)}
    for fault in faults:
        paths = posixpath.dirname(fault.name), fault.file.name
        own = (split for path in paths for split in shares if len(shares) > 1 and is_same_split(split, path))
        shares[next(own, next(iter(shares)))].append(fault)
    return {split: replace(source, faults=[*shares[split], *source.faults]) for split, source in splits.items()}


def check_image_size(height: int, width: int, max_pixels: int, where: str) -> None:
    """For a source whose header gives one size for all its images."""
    try:
        check_pixels(height, width, max_pixels)
    except BadImage as error:
        raise SourceError(f"{where}: {error}.") from None


def check_record_size(size: int, limit_bytes: int, where: str = "") -> None:
    """With `where`, the whole source is refused, and not one sample."""
    if size > limit_bytes:
        cause = f"it has {format_bytes(size)}, above the limit of {format_bytes(limit_bytes)} (--max-record-size)"
        raise SourceError(f"{where}: {cause}.") if where else SampleError(cause)


def size_of(image: bytes | Array, max_pixels: int) -> Size:
    """As it is stored, by its header. Raises SampleError."""
    try:
        return decode.size_of(image, max_pixels) if isinstance(image, bytes) else (image.shape[0], image.shape[1])
    except BadImage as error:
        raise SampleError(str(error)) from None
