"""A zip or a tar, plain or with gzip, xz or bzip2, is read in place, as the folder that unpacking it would give.

A member's name is only ever text: nothing is written under it. A path may lead into an archive, as in
`kaggle.zip/train`.

- For `folder`, `pairs`, `detection` and `segmentation`, a pattern or a folder of archives is one source. By their
  names, `train-1.zip` and `val.tar` make splits, and `cat.zip` a class. A gap in their numbers obeys `--on-error`.
- **A compressed tar keeps its own order of images**, unless it has a table. It is inflated once to list it and again to
  convert it, in one process. Its content is copied to the temporary folder (`TMPDIR`) under `--shuffle`, or if it has
  to be read backwards again and again. One in object storage is kept there as it arrives, if there is room.
- A zip member that fails its CRC is a bad sample, and so is a symbolic link that is named as an image.
- An archive that is cut off, encrypted, split into pieces or compressed with Deflate64 or LZMA is refused. Only a plain
  tar under `folder` or `imagenet` can be converted up to its cut, with `--on-error skip`.
"""

# `zip` and `tar` list one archive, and `tree` makes archives look like a folder.
