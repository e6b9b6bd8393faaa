"""Images as arrays: `.npy`, `.npz`, `.mat` with the `mat` extra, or a CSV with an image on each line.

Images are NHW, NHWC or NCHW, or one row of values if they are square. Keys such as `X_train` and `test/x` make splits,
and `x_train.npy` finds `y_train.npy`. `--images`, `--labels` and `--axes` settle any doubt, and `--labels` may name a
text file with a label on each line. An RGB row needs `--axes`. Nothing is unpickled.

- A `.mat` array is read whole, and its rows column by column. Its last axis may count the images, as in SVHN. **SVHN's
  label 10 becomes the digit 0**, also in a file that has only SVHN's shapes. MATLAB 7.3 files are HDF5.
- A CSV has a column for each pixel, as Kaggle's digits, or all in one cell, as FER2013, whose `Usage` makes splits.
  Files named `emnist-*` are turned upright.
"""

from packtool.sources.formats.arrays.opening import FORMAT

__all__ = ["FORMAT"]
