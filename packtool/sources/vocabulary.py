"""What the names of files and folders say: of splits, masks and images, pairs, parts, and of what is no data."""

import functools
import itertools
import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

TORCHVISION_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
IMAGE_EXTENSIONS = (*TORCHVISION_EXTENSIONS, ".gif", ".avif", ".jfif", ".jpe", ".jp2", ".mpo", ".pbm", ".pnm", ".heic")
DEPTH_EXTENSIONS = (".npy", ".pfm")  # of depth maps, beside those of images
ROBOFLOW_TABLE = "_classes.csv"  # a column of 0 and 1 for each class
WNID = re.compile(r"n\d{8}")  # an ImageNet class
MOST_SPLITS = 100  # that a column may make
SPLIT_NAME = re.compile(r"[^\W_][\w -]{0,99}")  # what a table may call a split, since it names a folder
REST = "other"  # the split of images that are in none
IMAGES = "images"  # the role of a folder that holds no masks
INPUT, TARGET, DEPTH, PLAIN = "input", "target", "depth", "plain"  # the sides of a pair. PLAIN is whichever it lacks

_SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|dev|eval"
_RARER_SPLIT = r"trn|tst|validate|evaluation|h[eo]ldout"
_SET = r"set|data|dataset|images|imgs|list|labels?|split"  # what may follow a split's word
_IMAGE_WORD = r"images?|imgs?|leftimg|originals?|inputs?|photos?|rgb"
_MASK_WORD = (
    r"masks?|msks?|labels?|lbls?|ann|anns|anno|annots?|annotations?|gts?|gtfine|groundtruths?|truths?|targets?|manual|"
    r"trimaps?|seg|segs|segmaps?|segmentations?|semantic"
)
_SPLIT_WORD = r"trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?"
_RUN_TOGETHER = re.compile(rf"({_SPLIT_WORD}|seg|segmentation|jpeg)({_IMAGE_WORD}|{_MASK_WORD}|class|object)")
_OF_THE_WHOLE_SET = {"data", "dataset", "datasets"}
# Masks of objects, masks that are coloured to be looked at, and second sets of masks.
_SECOND_CHOICE = re.compile(r"objects?|instances?|panoptic|vis\w*|overlays?|colou?r\w*|rgb|aug|coarse")
_ANY_WORD = re.compile(rf"(?<![a-z])(?:{_IMAGE_WORD}|{_MASK_WORD}|{_SPLIT_WORD})(?![a-z])")
_MASK_FILE = re.compile(rf"(?i:(?:^|.*[^a-z])(?:{_MASK_WORD})(?:_?\d)?|(?:{_MASK_WORD})[^a-z].*)|.*_L")
_PART = re.compile(r"(?:.* )?(?:part|batch|chunk|shard|vol|volume|disk|archive|images|imgs) \d+(?: of \d+)?")
_FOLD = re.compile(r"(?:.* )?(?:fold|split|subset|set|seq|sequence|video|vid|clip|session) \d+")
_DAY = re.compile(r"20\d\d([-_.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])")
_ILLUSTRATIONS = re.compile(
    r"docs?|documentation|assets?|figs?|figures?|screenshots?|previews?|plots?|results?|outputs?|demos?|examples?|"
    r"samples?|readme|resources?|media|static|logos?|runs?|logs?|vis|viz|visuali[sz]ations?|predictions?|notebooks?|"
    r"overlays?"
)
_RENDERING = re.compile(
    r"hist(?:ogram)?|plot|heatmap|gradcam|overlay|pred(?:iction|icted)?|result|thumb(?:nail)?|preview|vis|annotated"
)
_UNSCORED = re.compile(r"test|testing|pred|predict|inference|unlabell?ed")
_CONTAINER = re.compile(r"(?:.* )?(?:data|datasets?|data sets?|database)|images|imgs|jpeg images|pictures|raw|input")
_SIDES = {  # a name with several of these words is of the first side
    DEPTH: re.compile(r"depths?|depthmaps?|disp|disparity|disparities"),
    TARGET: re.compile(
        r"h[rq]|high|highres|hires|gts?|groundtruths?|truths?|targets?|clean|clear|sharp|no(?:rain|haze|noise|blur)|"
        r"references?|edited|restored|b"
    ),
    INPUT: re.compile(
        r"l[rq]|low|lowres|lowlight|inputs?|source|noisy|noise|blur(?:red|ry)?|hazy|haze|foggy|rainy?|degraded|"
        r"corrupted|conditioning|condition|control|a"
    ),
    PLAIN: re.compile(r"rgbs?|colou?rs?|images?|imgs?|photos?|originals?|left"),
}
_WORD_IN_A_NAME = re.compile(
    r"(?i:no[ _-]?(?:rain|haze|noise|blur)|ground[ _-]?truths?)(?![a-z])|(?:[HL][RQ]|GT)(?=[a-z]|X\d)|"
    r"[A-Z]+(?=[A-Z][a-z]{2})|[A-Z]?[a-z]+|[A-Z]+"
)
_SCALE = re.compile(r"(?i)srf[_-]?(\d)(?!\d)|(?<!\d)x([1-8])(?!\d)|(?<![a-z\d])([2-8])x(?![a-z\d])")
_SCALE_AT_THE_END = re.compile(r"(?i)[_-]?x([1-8])(?:[dm]|w\d)?$")  # as in DIV2K's 0001x4 and 0001x4d
_NO_ROLES = {
    "image", "index", "name", "label", "boxes", "polygons", "flags", "mask", "masks", "size", "original_size",
    "crop_top_left", "pixel_mask",
}  # fmt: skip
_DOMAIN = re.compile(rf"(?:((?i:{_SPLIT}))[ _/-]?)([AB])|([AB])[ _/-]((?i:{_SPLIT}))")
_LITTER = {".ds_store", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found", "$recycle.bin", "__pycache__"}


def stem_of(path: str) -> str:
    name = path.rpartition("/")[2]
    stem = name.rpartition(".")[0]
    return stem if stem.strip(".") else name


def words_of(name: str) -> list[str]:
    """In small letters, and apart where they run together, as in trainImages or valannot."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name).lower()
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+|\d+", spaced):
        parts = _RUN_TOGETHER.fullmatch(word)
        words += parts.groups() if parts else [word]
    return words


def in_words(path: str) -> str:
    return "/".join(" ".join(words_of(name)) for name in path.split("/"))


# Splits


def is_split(name: str) -> bool:
    """Whether a folder's whole name is that of a split, such as train, Testing, val2017 or training_set."""
    return bool(re.fullmatch(rf"(?:seg_)?(?:{_SPLIT})(?:[ _-]?(?:\d+|set|data|images))?", name.lower()))


def split_in(path: str, loosely: bool = False) -> str:
    """The first word of a path that names a split, or "". `loosely` also finds valset, TrainImages and holdout."""
    match = re.search(rf"(?<![a-z])(trainval|{_SPLIT})(?![a-z])", path.lower())
    if loosely and not match:
        match = re.search(rf"(?<![a-z])(trainval|{_SPLIT}|{_RARER_SPLIT})(?:{_SET})?(?![a-z])", in_words(path))
    word = match[1].removesuffix("ing") if match else ""
    return {"trn": "train", "tst": "test"}.get(word, word)


def split_within(name: str) -> str:
    """For a word that runs on into a split's, as mytrain does. It is a weak sign, since contest does too."""
    return found[0] if (found := re.search("train|test|valid|val$", name.lower())) else ""


def names_a_split(text: str) -> bool:
    """For a table's cell."""
    return is_split(text) or bool(
        re.fullmatch(rf"trainval|{_RARER_SPLIT}|(?:public|private)test", re.sub(r"[\W_]", "", text.lower()))
    )


def splits_of(paths: Collection[str], loosely: bool = False) -> dict[str, str]:
    """The split that each path names. A folder around them all, like test_data/, counts if nothing else does."""
    whole = {path: split_in(path, loosely) for path in paths}
    named = [path.split("/") for path in paths if whole[path]]
    shared = sum(1 for _ in itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*named, strict=False)))
    below = {path: split_in("/".join(path.split("/")[shared:]), loosely) if whole[path] else "" for path in paths}
    return below if len(set(below.values()) - {""}) > 1 else whole


def split_of_list(path: str) -> str:
    """For a file that lists a split, as train.txt, val_list.csv or TestImages.txt. aeroplane_val.txt has one too."""
    words = " ".join(words_of(stem_of(path)))
    return "trainval" if re.search(r"\btrain(?:ing)? val", words) else split_in(words, loosely=True)


def is_same_split(one: str, other: str) -> bool:
    """Whether two paths name one split, as valid/ and val.json do."""
    own, theirs = (split_in(each) or split_in(posixpath.basename(each), loosely=True) for each in (one, other))
    return bool(own) and own[:3] == theirs[:3]


def is_called_train(name: str) -> bool:
    return split_in(split_and_domain(name)[0] or name).startswith("train")


def split_and_domain(path: str) -> tuple[str, str]:
    """Of an unpaired set's folder, such as trainA, test_B or A/train. Otherwise both are ""."""
    found = _DOMAIN.fullmatch(path)
    return (found[1] or found[4], found[2] or found[3]) if found else ("", "")


def without_its_domain(path: str) -> str:
    """1 for 1_A.png, and for 1.png."""
    return re.sub(r"(?:^[ABab][_-]?(?=\d)|(?<=[\d_-])[ABab]$)", "", stem_of(path)).rstrip("_-")


def training_first(name: str) -> tuple[bool, str]:
    """A sort key for splits. The first gives its classes and statistics to the others."""
    return not is_called_train(name), name


# Images and masks


def role_of_name(name: str) -> str:
    """IMAGES, or for a folder of masks its name without the split, or "" if the name tells nothing."""
    words = words_of(name)
    last_words = itertools.takewhile(lambda word: word not in _OF_THE_WHOLE_SET, reversed(words))
    if any(re.fullmatch(_MASK_WORD, word) for word in last_words):  # and not as in segmentation_data
        return " ".join(word for word in words if not re.fullmatch(_SPLIT_WORD, word))
    return IMAGES if any(re.fullmatch(_IMAGE_WORD, word) for word in words) else ""


@functools.lru_cache(256)
def role_of_folder(path: str) -> str:
    """That of the innermost name that has one."""
    return next(filter(None, map(role_of_name, reversed(path.split("/")))), "")


def holds_masks(folder: str) -> bool:
    return role_of_folder(folder) not in ("", IMAGES)


def is_second_choice(role: str) -> bool:
    return any(map(_SECOND_CHOICE.fullmatch, role.split()))


def is_named_as_a_mask(path: str) -> bool:
    stem = stem_of(path)
    return not stem.isdecimal() and bool(_MASK_FILE.fullmatch(stem))


def without_its_mask_word(path: str) -> str:
    """a/1 for a/1_mask.png, or "" for a name without that word."""
    return found[1] if (found := re.match(r"(?i)(.+)[_-]mask[^/]*$", path)) else ""


def without_role_words(text: str) -> str:
    """What is left of a name without such words as image, mask and train."""
    return " ".join(re.findall(r"[^\W_]+", _ANY_WORD.sub(" ", text.lower())))


# Pairs


class Word(NamedTuple):
    """In small letters, with its place in a name, and the side of a pair that it stands for, or ""."""

    text: str
    start: int
    end: int
    side: str


@functools.lru_cache(1024)
def _side_of_word(text: str) -> str:
    return next((side for side, words in _SIDES.items() if words.fullmatch(text)), "")


def words_with_sides(name: str) -> list[Word]:
    """The letters A and B count only as capitals, and at an end of the name."""
    words = []
    for found in _WORD_IN_A_NAME.finditer(name):
        text, is_inside = re.sub("[ _-]", "", found[0].lower()), found.start() and found.end() < len(name)
        is_any_letter = len(text) == 1 and (is_inside or found[0].islower())
        words.append(Word(text, *found.span(), "" if is_any_letter else _side_of_word(text)))
    return words


@functools.lru_cache(4096)
def pair_word(name: str) -> Word | None:
    """The one that says which side a folder or a column is: LR in DIV2K_train_LR_bicubic, depth in gt_depth."""
    words = words_with_sides(name)
    return next((word for side in _SIDES for word in words if word.side == side), None)


def side_of(name: str) -> str:
    return word.side if (word := pair_word(name)) else ""


def is_a_role_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w{1,64}", name, re.ASCII)) and name not in _NO_ROLES


def is_only_said_of_pairs(word: str) -> bool:
    """As against blur or low, which a class may be called too."""
    return word in ("lr", "hr", "lq", "hq", "lowres", "highres") or _side_of_word(word) == DEPTH


def scale_in(name: str, is_a_stem: bool = False) -> re.Match[str] | None:
    """Such as X4, SRF_4, or the end of the stem 0001x4. Its last group is the number."""
    if not is_a_stem:
        return _SCALE.search(name)
    return found if (found := _SCALE.search(name)) and found[1] else _SCALE_AT_THE_END.search(name)


# Folders that are no classes


def is_part(name: str) -> bool:
    """Such as part_003 or images_012, into which a set is cut only to keep its folders small."""
    return bool(_PART.fullmatch(in_words(name)))


def is_fold(name: str) -> bool:
    """Such as fold_1, video_07, or the day on which its images were taken."""
    return bool(_FOLD.fullmatch(in_words(name)) or _DAY.fullmatch(name))


def is_container(name: str) -> bool:
    """Such as data or images, which says only that a folder holds the set."""
    return bool(_CONTAINER.fullmatch(in_words(name)))


def holds_illustrations(path: str) -> bool:
    """Whether a folder, or one above it, is named as those are that a project keeps beside its data."""
    return any(map(_ILLUSTRATIONS.fullmatch, words_of(path)))


def holds_outputs(name: str) -> bool:
    """Of those names, the ones that no class has."""
    return any(re.fullmatch(r"outputs?|results?|predictions?|examples?|docs", word) for word in words_of(name))


def names_a_rendering(ending: str) -> bool:
    """Whether the end of a file's name says that a program drew it from another image, as _histogram.png does."""
    return any(map(_RENDERING.fullmatch, words_of(ending)))


def may_be_a_class(name: str) -> bool:
    """Whether a folder's name says nothing of its role."""
    is_of_a_tool = re.fullmatch(r".*(?:images?|imgs?|masks?|labels?|segmentation\w*)|obj\w*|\d{4}", name.lower())
    is_of_the_layout = split_in(name, loosely=True) or is_part(name) or is_container(name) or holds_illustrations(name)
    return not (is_of_a_tool or is_of_the_layout or role_of_name(name))


def is_unscored(path: str) -> bool:
    """Whether it is named as images are that come without labels."""
    return any(map(_UNSCORED.fullmatch, words_of(path))) or split_in(path, loosely=True) == "test"


# Files


def is_declared_table(name: str) -> bool:
    """The label tables that Hugging Face and Roboflow put beside the images."""
    return name.lower() in ("metadata.jsonl", "metadata.csv", ROBOFLOW_TABLE)


def is_named_as_labels(path: str) -> bool:
    return bool(re.search(r"label|annot|truth|target|(?<![a-z])(?:gts?|annos?)(?![a-z])", path.lower()))


def is_named_as_captions(path: str) -> bool:
    return "caption" in posixpath.basename(path).lower()


def is_named_as_output(path: str) -> bool:
    """A table such as driving_log.csv is none: it has what was measured as each image was taken."""
    words = "results?|outputs?" if path.lower().endswith(".csv") else "results?|outputs?|logs?"
    return is_named_as_predictions(path) or bool(re.search(rf"(?<![a-z])(?:{words})(?![a-z])", path.lower()))


def is_named_as_predictions(path: str) -> bool:
    """As a model's are, or Kaggle's sample_submission.csv."""
    return bool(re.search(r"submi(?:ssion|t)|predict|(?<![a-z])preds?(?![a-z])", path.lower()))


def is_litter(name: str, is_dir: bool) -> bool:
    """What file managers, notebooks and archivers leave behind."""
    return name.startswith("." if is_dir else "._") or name.lower() in _LITTER


def is_junk(name: str) -> bool:
    """Whether a file is known to hold neither samples nor labels."""
    notes = r"(?:readme|licen[sc]e|copying|citation|changelog)(?:[._-].*)?"
    checksums = r"(?:(?:md5|sha\d+)(?:sums?)?|checksums?)(?:\.txt)?"
    return is_litter(name, False) or bool(
        re.fullmatch(rf"{notes}|{checksums}|\.git\w*|\.keep|.*\.(?:cache|md5|sha\d+)", name.lower())
    )
