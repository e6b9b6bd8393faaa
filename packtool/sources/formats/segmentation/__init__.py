"""Images with a mask of class ids for each.

- Masks are in a folder with a word such as `masks`, `labels`, `annotations`, `gt` or `seg` in its name; or are named as
  `a_mask.png`; or are `a.png` beside `a.jpg`. `--masks` names another folder, an archive or a quoted pattern. Masks in
  `.npy` files need `--extensions npy`.
- Splits are folders at any depth, or else lists such as `train.txt` in SRC, `splits/` or `annotations/`. A test split
  without any masks is left out.
- Pascal VOC's lists are in `ImageSets/Segmentation`, and masks that they omit go to the split `other`.
- In ADE20K, 0 is the class `other`, and `--ignore-index 0` leaves it out of the loss.
- For Cityscapes, `*_labelTrainIds.png` are used if you have made them. Otherwise there are 34 classes, which
  `--mask-values cityscapes` turns into the 19 that are scored.

An image and its mask have the same name, apart from the extension, such words as `mask` and `train`, and a beginning or
an ending that all the names share. Of numbers, only nnU-Net's `_0000` may be such an ending. A mask of the image's
aspect is resized. One of another aspect, and a file without its partner, obey `--on-error`.

For an image with an EXIF rotation, the mask's size shows which picture it was drawn on. Where it can't, the upright one
is taken. `--boxes-on` settles it.
"""

from packtool.sources.formats.segmentation.opening import FORMAT

__all__ = ["FORMAT"]
