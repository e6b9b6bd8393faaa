"""TFRecord files of tf.Example, read without TensorFlow.

`frames` reads a file, `example` a record, `objects` its boxes, and `opening` recognises the layout.
"""

from packtool.sources.formats.tfrecord.opening import FORMAT

__all__ = ["FORMAT"]
