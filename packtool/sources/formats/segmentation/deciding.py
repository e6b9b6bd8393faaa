"""What a set's mask values mean, and what its classes are called, where the options don't say."""

import functools
import re
from collections.abc import Callable, Sequence

from packtool.errors import SourceError, printable, some
from packtool.pack.field_types import IGNORE_INDEX
from packtool.sources import vocabulary
from packtool.sources.formats.segmentation import doubts, known, locating
from packtool.sources.formats.segmentation.class_tables import ADE20K_TABLE, ClassTable
from packtool.sources.formats.segmentation.mask_files import Mask, gray_color
from packtool.sources.formats.segmentation.survey import MOST_COLORS, Survey
from packtool.sources.formats.segmentation.values import MaskValues, listed, spelled
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report

_VOC_STEM = re.compile(r"20(?:0[7-9]|1[0-2])_\d{6}")


class Decision:
    """`paths` are those of the masks, and `read` gives a mask by its place among them."""

    def __init__(
        self, paths: Sequence[str], read: Callable[[int], Mask], table: ClassTable | None, options: SourceOptions,
        report: Report,
    ) -> None:  # fmt: skip
        self._paths, self._read, self._table, self._report = paths, read, table, report
        self._ignore_index = IGNORE_INDEX if options.ignore_index is None else options.ignore_index
        self._numbers_the_colors = False  # in an order of packtool's own
        self._is_stated = options.mask_values not in (None, "colors")
        rule = self._extended(options.mask_values) if self._is_stated else self._rule(options.mask_values == "colors")
        file_name = self._table.file_name if self._table and rule == self._rule_of_table else ""
        self.values = MaskValues(
            rule, self._ignore_index, options.snap_masks or self._has_soft_edges(rule, options), printable(file_name)
        )
        if rule == "ids" and not self._is_stated:
            doubts.check_void(self._survey, self._ignore_index, self._named_ids(), report.source)
        self.names = self._names_from_table() or self._known_names()
        self.has_real_names = self.names is not None
        self.names = self.names or self._stand_in_names()
        self._tell()
        if not self._is_stated:
            doubts.check_other_readings(self._survey, self.values, self.names, report)
        if self._numbers_the_colors and self._table and self.names:
            doubts.check_names_of_colors(self._table.file_name, self.names, self.values, report)

    @functools.cached_property
    def _survey(self) -> Survey:
        return Survey(self._read, range(len(self._paths)))

    def _has_soft_edges(self, rule: str, options: SourceOptions) -> bool:
        """Between black and white, the middle is the one sensible place to cut."""
        if (
            found := rule == "binary"
            and not options.is_literal
            and any(each.is_blurred for each in self._survey.contents)
        ):
            self._report.note("The masks have soft edges, which are cut at the middle between black and white.")
        return found

    def _extended(self, rule: str) -> str:
        """The table of --classes may go on from the colours that an earlier pack has."""
        goes_on = self._table and self._table.is_given and self._rule_of_table.startswith(f"{rule},")
        return self._rule_of_table if goes_on else rule

    def _rule(self, wants_colors: bool) -> str:
        survey, table = self._survey, self._table
        if table and table.has_colors and self._has_the_colors_of(table):
            return self._rule_of_table
        if survey.is_binary and not wants_colors:
            return "binary"
        if survey.has_ids_as_palette_grays and not wants_colors:
            return self._rule_of_gray_levels()
        if not survey.needs_colors and not wants_colors:
            return "ids"
        if table and table.has_colors:
            if table.is_given or 2 * len(survey.colors & {row.color for row in table.rows}) >= len(survey.colors):
                return self._rule_of_table
            self._drop_table("its colours are not those of the masks")
        return self._rule_of_own_colors()

    def _has_the_colors_of(self, table: ClassTable) -> bool:
        """Black alone says nothing: it is also the id 0."""
        colors = self._survey.colors
        return bool(colors - {0}) and colors <= {row.color for row in table.rows}

    @functools.cached_property
    def _rule_of_table(self) -> str:
        """Empty without a table of colours."""
        if not (table := self._table) or not table.has_colors:
            return ""
        ids: dict[int, int] = {}
        for row in table.rows:
            if (color := row.color or 0) in ids and table.is_given:
                self._report.note(
                    f"{printable(table.file_name)} has the colour {spelled(color, True)} twice. The first is taken."
                )
            ids.setdefault(color, self._ignore_index if row.id < 0 else row.id)
        return listed(ids, are_colors=True)

    def _rule_of_gray_levels(self) -> str:
        self._survey.look_at_all()
        ids = {color: color & 255 for color in sorted(self._survey.colors) if color == gray_color(color & 255)}
        return listed({color: self._ignore_index if id == 255 else id for color, id in ids.items()}, True)

    def _rule_of_own_colors(self) -> str:
        self._survey.look_at_all()
        colors = sorted(self._survey.colors)
        if len(colors) > MOST_COLORS:
            raise SourceError(
                f"{self._report.source}: the masks, such as {printable(self._paths[0])}, have more than {MOST_COLORS} "
                "colours, so they may be photographs, masks of objects, or blurred. Name the right ones with --masks, "
                "or give a table of the classes' colours with --classes, and --snap-masks if they are blurred."
            )
        voc_ids = {known.voc_color(id): id for id in range(255)} | {known.voc_color(255): self._ignore_index}
        if "segmentationclass" in self._paths[0].lower() and colors and {*colors} <= voc_ids.keys():
            count = max(voc_ids[color] for color in [0, *colors] if color != known.voc_color(255)) + 1
            return listed({known.voc_color(id): voc_ids[known.voc_color(id)] for id in (*range(count), 255)}, True)
        self._numbers_the_colors = True
        return listed({color: id for id, color in enumerate(colors)}, True) if colors else "ids"

    def _drop_table(self, cause: str) -> None:
        assert self._table
        self._report.note(
            f"{self._report.source}: {printable(self._table.file_name)} is not used, since {cause}. To name the "
            "classes, give a table with --classes."
        )
        self._table = None

    def _top_id(self) -> int:
        ids = self.values.ids.values() if self.values.ids else self._survey.values
        return max({*ids} - {self._ignore_index}, default=0)

    def _named_ids(self) -> list[int]:
        if self._table:
            return [row.id for row in self._table.rows]
        return list(range(len(known.VOC_NAMES))) if self._is_pascal_voc() else []

    def _names_from_table(self) -> tuple[str, ...] | None:
        if not (table := self._table):
            return None
        rule, ids = self.values.rule, self.values.ids
        by_id = {row.id: row.name for row in reversed(table.rows) if row.id >= 0}
        if rule == "binary" and len(table.rows) == 1:
            by_id = {0: "background", 1: table.rows[0].name}
        elif table.has_colors and self.values.is_of_colors and not self.values.table:
            by_id = {ids[row.color]: row.name for row in table.rows if row.color in ids} or by_id
        elif ids and not table.has_colors and max(by_id, default=0) >= len(by_id):  # its ids are the masks' values
            value_of = gray_color if self.values.is_of_colors else int
            by_id = {ids[value_of(id)]: name for id, name in by_id.items() if value_of(id) in ids} or by_id
        if max(by_id, default=0) == self._ignore_index and self._ignore_index - 1 not in by_id:
            by_id.pop(self._ignore_index, None)
        if table.file_name.lower().startswith(ADE20K_TABLE):
            by_id.setdefault(0, "other")
        if not by_id or (not table.is_given and self._top_id() > max(by_id)):
            self._drop_table(f"the masks have the id {self._top_id()}, which it lacks")
            return None
        return tuple(by_id.get(id, str(id)) for id in range(max(by_id) + 1))

    def _known_names(self) -> tuple[str, ...] | None:
        rule, path = self.values.rule, self._paths[0]
        if rule == "cityscapes" or (rule == "ids" and path.endswith(locating.CITYSCAPES_TRAIN_IDS)):
            names: tuple[str, ...] = known.CITYSCAPES_TRAIN_NAMES
        elif rule == "ids" and path.endswith(locating.CITYSCAPES_IDS):
            names = known.CITYSCAPES_NAMES
        elif self._is_pascal_voc():
            names = known.VOC_NAMES
        else:
            return None
        return names if self._top_id() < len(names) else None

    def _is_pascal_voc(self) -> bool:
        """Many sets have its layout, so only its own files count."""
        is_named_so = all(_VOC_STEM.fullmatch(vocabulary.stem_of(path)) for path in self._paths)
        has_its_ids = self.values.rule == "ids" or self.values.rule.startswith(("0,1,2,", "#000000,#800000,"))
        return is_named_so and has_its_ids

    def _stand_in_names(self) -> tuple[str, ...] | None:
        if self.values.rule == "binary":
            return "background", "foreground"
        by_id = {id: spelled(value, self.values.is_of_colors) for value, id in reversed(self.values.ids.items())}
        return tuple(by_id.get(id, str(id)) for id in range(self._top_id() + 1)) if by_id else None

    def _tell(self) -> None:
        rule, report = self.values.rule, self._report
        if self._table and self.has_real_names:
            report.read_as("classes", f"from {printable(self._table.file_name)}")
        if rule == "ids":
            report.read_as("masks", f"their values are class ids, and {self._ignore_index} is unlabelled")
        elif rule == "binary":
            report.read_as("masks", "black is the class 0, and white the class 1")
        elif rule == "cityscapes":
            report.read_as("masks", "Cityscapes' label ids are stored as its 19 train ids")
        else:
            pairs = [f"{spelled(value, self.values.is_of_colors)} is {id}" for value, id in self.values.ids.items()]
            report.read_as("masks", some(pairs, 8 if self.values.table else MOST_COLORS))
        if self.names == known.CITYSCAPES_NAMES:
            report.read_as("masks", "for the 19 classes that are scored, pass --mask-values cityscapes")
        if self.names and self.names[0] == "other" and self._ignore_index:
            report.read_as(
                "masks", "to leave the class 0 out of the loss, as ADE20K's scoring does, pass --ignore-index 0"
            )
