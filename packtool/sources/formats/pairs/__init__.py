"""Several aligned images to a sample, as for super-resolution, restoration, depth and translation.

The input has the role `image`, the wanted picture `target`, and depth or disparity `depth`. Any further one keeps the
name of its folder, suffix or column, in small letters. Roles are found in:

- folders, above or below the splits or in each scene: `LR` and `HR`, `lq` or `input` and `GT`, `hazy` and `clear`,
  `low` and `high`, `blur` and `sharp`, `noisy` and `clean`, `rain` and `norain`, `source` and `target`, `A` and `B`,
  `rgb` and `depth`;
- those words in the files' names, as `001_LR.png` or `frame-0.color.png`;
- a CSV, JSON or text file with several columns of paths, as ControlNet's `prompt.json`, which outranks the names;
- the keys of Parquet or WebDataset records, as `input_image` and `edited_image`;
- the two halves of each file, as pix2pix has them, or with `--side-by-side`. The left one is `image`.

Where the names don't tell, state them: `--role image=LR --role target=HR`, or from Python
`role={"image": "LR", "target": "HR"}`. A role takes folders, a pattern such as `'depth=*_d.png'`, or a column's heading
or number from 1. It is depth if its name, or its folder's, has `depth` or `disparity`.

- **Files are paired by their names, never by their order.** Extensions, endings such as `x4` and `_LR`, and zeros
  before a number may differ. A file without its partner is a bad sample, and two that would take one partner stop the
  run. A table may give one input several targets, or one target several inputs.
- Pairs outside any split's folder are for training, or if that has a folder, go to `other`. Other folders are scenes,
  and no classes. A table's other columns, and a `.txt` caption, become fields.
- Depth may be PNG or PGM of 8 or 16 bits, a TIFF of those or of floats, `.npy` or `.pfm`. Masks can't go with pairs.
- Without the kind, words that a class or a mask may have too, such as `blur` or `GT`, count only if a few of the
  pictures agree. Files are halved only if they are at least about twice as wide as high, and have a seam down the
  middle or colour in one half alone. Weaker signs stop the run.
"""

from packtool.sources.format import Format
from packtool.sources.formats.pairs import opening, recognise

FORMAT = Format(recognise.recognise, opening.splits)
