"""A text file for each image, in `labels/` in place of its last `images/`, or beside it.

**An image without a label file is a background**, with no boxes. Where those are most of a split, `--unlabelled` is
asked for, and a test split without any labels is left out. A row that repeats another is dropped, as Ultralytics drops
it. For an outline or a turned box, the box around it is stored. `--yolo-rows` settles what long rows hold, and
`--yolo-rows boxes` passes over a score and a track.

A `data.yaml` decides the splits, and images and label files in none of them are left out. Its keys are read so:

- `path` counts from the file's folder, or else from the working folder. If it is another machine's, the data is looked
  for around the file.
- `train`, `val` and `test` are each a folder, a text file of paths, or a list of those. A split that is not there obeys
  `--on-error`, but for the `test` that Roboflow always writes. One that lies in `valid/` keeps that name. If `val`
  names exactly the training images, there is one pack.
- `names` or `nc` gives the classes, `kpt_shape` says that rows have keypoints, and `channels` other than 1 or 3 needs
  `--color all`.

Without that file, `train.txt`, `val.txt` and `test.txt` make the splits, or else the folders' names do. Labelled images
that the lists omit go to a split called `other`. The classes are those of the nearest `classes.txt`, `*.names` or Label
Studio `notes.json`. A label file without an image is then a bad sample.
"""

# Here are the `rows` of a label file, `class_lists`, and the `config` whose splits `locating` finds.
