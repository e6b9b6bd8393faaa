"""Tables that give images their labels. One in SRC is found, and `--labels` names another.

A table is CSV, TSV, `file label` lines, an MXNet `.lst`, JSON lines, a JSON list of objects, or a JSON object from
names to labels. Any label file may be in UTF-8, UTF-16 with a byte order mark, or Windows-1252. **A pack has its
table's order**, so row numbers from pandas are its indices.

- The column of file names is found by comparing it with the images, so delimiters, title rows, extensions, leading
  folders, letter case and leading zeros need no option.
- The other columns become fields: whole numbers, floats with NaN for an empty cell, or text. A decimal comma is a
  point. `--columns` chooses among them, and nested values are left out. A column called `name` or `index` becomes
  `source_name` or `source_index`.
- A table for each split, as Kaggle's `train.csv`, makes splits, and a test split without one is unlabelled.
- Beside class folders, a table is used for its column of splits, and stops the run if it contradicts them. Only two
  outrank the folders: the column `label` of Hugging Face's `metadata.jsonl` or `metadata.csv`, and Roboflow's
  `_classes.csv`, which gives a vector.
- A row without an image, an image without a row and a malformed row each obey `--on-error`.
"""

# `delimited` and `json_rows` turn a file into a `Sheet`. `columns` chooses its columns, `rows` holds their cells,
# `labels` says what those mean, and `joining` gives each image its own. A file is streamed, and never held whole.
