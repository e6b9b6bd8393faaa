"""TFRecord files of tf.Example, also gzipped, with every CRC checked. TensorFlow is not needed.

A sample's name is its `image/filename` or `file_name`, or `FILE/RECORD`. The layouts are:

- ImageNet's. The classes are TF-Slim's `labels.txt`, or else the records' synsets or texts, **numbered from 0** in the
  order of their labels, as pretrained models have them. `--label-column image/class/label` keeps the numbers as
  written.
- TFDS's, with the classes in `label.labels.txt`. `objects/bbox` makes a detection pack.
- Object Detection's, which makes a detection pack. The classes are those of the `.pbtxt` beside the records or at
  `--labels`, or else the records' own, numbered from 0 in the order of their ids. `flags` is `is_crowd` or `difficult`.
"""

# `frames` reads a file, `example` a record, `objects` its boxes, and `opening` recognises the layout.

from packtool.sources.formats.tfrecord.opening import FORMAT

__all__ = ["FORMAT"]
