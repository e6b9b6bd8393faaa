"""The classes of Pascal VOC and Cityscapes, which their downloads don't list."""

VOC_NAMES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable",
    "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip
CITYSCAPES_NAMES = (
    "unlabeled", "ego vehicle", "rectification border", "out of roi", "static", "dynamic", "ground", "road", "sidewalk",
    "parking", "rail track", "building", "wall", "fence", "guard rail", "bridge", "tunnel", "pole", "polegroup",
    "traffic light", "traffic sign", "vegetation", "terrain", "sky", "person", "rider", "car", "truck", "bus",
    "caravan", "trailer", "train", "motorcycle", "bicycle",
)  # fmt: skip
_CITYSCAPES_SCORED = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
CITYSCAPES_TRAIN_NAMES = tuple(CITYSCAPES_NAMES[id] for id in _CITYSCAPES_SCORED)


def cityscapes_train_ids(ignore_index: int) -> dict[int, int]:
    """By label id."""
    unscored = dict.fromkeys(range(len(CITYSCAPES_NAMES)), ignore_index)
    return unscored | {id: train_id for train_id, id in enumerate(_CITYSCAPES_SCORED)}


def voc_color(id: int) -> int:
    """The id's bits go to red, green and blue in turn, from each one's highest bit down."""
    return sum((id >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))
