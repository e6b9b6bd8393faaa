"""Images with boxes, in a layout that is recognised.

SRC is the dataset's folder, its folder of images, or its JSON, YAML, CSV or CVAT file. `--labels` names labels that lie
elsewhere. A labelling tool's files and CSVs are used only where there is no COCO, VOC or YOLO, and images that they do
not list are left out. Two layouts that label different images stop the run. Label Studio's own JSON is refused: export
it as COCO or YOLO.

Boxes follow every resize, pad and crop. They are cut at the picture's edge, and one with no area left is dropped and
counted. An annotation whose stated size contradicts its image is an error.

For an image with an EXIF rotation, the boxes lie on their objects under either `--exif`. A stated size shows whether
they were drawn on the stored picture or on the upright one. Where it can't, those of docTR, FUNSD, DOTA, ICDAR and
MXNet are taken as on the stored picture, and the others as on the upright one. `--boxes-on` settles it.

The field `image_id` is COCO's id, a `.rec` record's key or TFRecords' `image/source_id`. For other labels it is the
file's stem: a number if every stem of the split is one, and the path if stems repeat.
"""

# Each layout is one file here, or for YOLO one folder. `opening` finds the labels and makes splits.

from packtool.sources.formats.detection.opening import FORMAT

__all__ = ["FORMAT"]
