"""Random sequences of commands, against a model in memory: no sample is lost, doubled, mislabelled or moved."""

import dataclasses
import shutil
import tempfile
import warnings
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import packtool
from tests.making import cli, content, noise, put

LABELS, SPLITS = st.sampled_from("abc"), [{}, {"group": "patient", "seed": 1}]


@dataclasses.dataclass(frozen=True)
class Photo:
    """`image` is the seed of its pixels. Twins have one patient, so that sides never conflict."""

    image: int
    label: str

    @property
    def patient(self):
        return self.image % 11


@dataclasses.dataclass
class Stored:
    photo: Photo
    correction: str | None = None


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.out, self.table, self.folder = self.root / "out", self.root / "labels.csv", self.root / "images"
        self.source, self.images, self.names = {}, 0, 0

    def teardown(self):
        shutil.rmtree(self.root)

    def put_photo(self, name, label, image=None):
        if image is None:
            image, self.images = self.images, self.images + 1
        if name is None:
            name, self.names = f"{self.names}.png", self.names + 1
        self.source[name] = Photo(image, label)
        put(self.folder / name, noise(image, 2, 2))

    def convert(self, *flags):
        rows = (f"{name},{photo.label},{photo.patient}\n" for name, photo in self.source.items())
        put(self.table, "file,label,patient\n" + "".join(rows))
        return cli("convert", "folder", self.folder, self.out, "--labels", self.table, "--quiet", *flags)

    def is_refused(self, flag, *flags):
        before, done = content(self.out), self.convert(*flags)
        return done.status == 1 and flag in done.err and content(self.out) == before

    def start_afresh(self):
        self.pack = {name: Stored(photo) for name, photo in self.source.items()}
        self.sides, self.is_edited = {}, False

    @initialize(labels=st.lists(LABELS, min_size=12, max_size=20))
    def first_conversion(self, labels):
        for label in labels:
            self.put_photo(None, label)
        assert self.convert().status == 0
        self.start_afresh()

    def append(self, changed):
        if changed:
            assert self.is_refused("--changed", "--append")
        assert self.convert("--append", *(["--changed", "replace"] if changed else [])).status == 0
        self.is_edited = True

    def some_name(self, data):
        return data.draw(st.sampled_from(sorted(self.pack)))

    @rule(labels=st.lists(st.sampled_from("abcd"), min_size=1, max_size=5))
    def add_photos(self, labels):
        for label in labels:
            self.put_photo(None, label)
        self.append(changed=False)
        self.pack |= {name: Stored(self.source[name]) for name in list(self.source)[-len(labels) :]}

    @rule(data=st.data(), label=LABELS)
    def add_a_twin(self, data, label):
        self.put_photo(None, label, self.source[data.draw(st.sampled_from(sorted(self.source)))].image)
        self.append(changed=False)
        name = list(self.source)[-1]
        self.pack[name] = Stored(self.source[name])

    @rule(data=st.data(), label=LABELS, keeps=st.booleans())
    def change_a_label_in_the_source(self, data, label, keeps):
        old = self.pack[name := self.some_name(data)]
        if label in (old.photo.label, old.correction):
            return
        self.put_photo(name, label, old.photo.image)
        if keeps:
            assert (
                self.is_refused("--changed", "--append") and self.convert("--append", "--changed", "keep").status == 0
            )
            self.put_photo(name, old.photo.label, old.photo.image)
        else:
            self.append(changed=True)
            self.pack[name] = Stored(self.source[name])

    @rule(data=st.data())
    def retake_a_photo(self, data):
        old = self.pack[name := self.some_name(data)].photo
        self.images += (old.patient - self.images) % 11
        self.put_photo(name, old.label)
        self.append(changed=True)
        self.pack[name] = Stored(self.source[name])

    @rule(data=st.data(), label=LABELS)
    def move_a_file(self, data, label):
        old = self.pack.pop(name := self.some_name(data))
        del self.source[name]
        (self.folder / name).unlink()
        self.put_photo(None, label, old.photo.image)
        self.append(changed=True)
        name = list(self.source)[-1]
        self.pack[name] = Stored(self.source[name], old.correction if label == old.photo.label else None)

    @rule(data=st.data(), label=LABELS)
    def relabel(self, data, label):
        stored = self.pack[name := self.some_name(data)]
        assert cli("relabel", self.out, put(self.root / "fixes.csv", f"{name},{label}\n"), "--new-classes").status == 0
        if label != (stored.correction or stored.photo.label):
            stored.correction, self.is_edited = label, True

    @precondition(lambda self: len(self.pack) > 10)
    @rule(data=st.data())
    def drop(self, data):
        del self.pack[name := self.some_name(data)]
        assert cli("relabel", self.out, "--drop", put(self.root / "drop.txt", name)).status == 0
        self.is_edited = True

    @rule(consents=st.booleans())
    def overwrite(self, consents):
        if self.is_edited:
            assert self.is_refused("--discard edits", "--overwrite")
        if consents or not self.is_edited:
            assert self.convert("--overwrite", *(["--discard", "edits"] if self.is_edited else [])).status == 0
            self.start_afresh()

    @invariant()
    def the_pack_is_the_models(self):
        dataset = packtool.Dataset(self.out, ["name", "image", "label", "patient"], verify=True)
        found = [(name, image.tobytes(), dataset.classes[label], patient) for name, image, label, patient in dataset]
        assert sorted(found) == sorted(
            (name, noise(each.photo.image, 2, 2).tobytes(), each.correction or each.photo.label, each.photo.patient)
            for name, each in self.pack.items()
        )

    @invariant()
    def every_name_image_and_group_has_the_side_that_it_had(self):
        dataset = packtool.Dataset(self.out)
        names = dataset.column("name")
        for number, options in enumerate(SPLITS):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # so few samples can't give the fraction
                ways = {
                    "split": dataset.split(0.3, **options),
                    "folds": [val for _, val in dataset.folds(3, **options)],
                }
            for way, parts in ways.items():
                assert sorted(index for part in parts for index in part) == list(range(len(names)))
                for side, name in ((side, name) for side, part in enumerate(parts) for name in names[part]):
                    photo = self.pack[name].photo
                    for mark in (name, photo.image, *([("patient", photo.patient)] if options else [])):
                        assert self.sides.setdefault((number, way, mark), side) == side


TestCommands = Commands.TestCase
TestCommands.settings = settings(settings.get_profile("seeded"), max_examples=20, stateful_step_count=12)
