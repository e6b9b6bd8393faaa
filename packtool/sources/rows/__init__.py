"""What Parquet, WebDataset, TFRecord, pixel tables and Python datasets share: a sample is a row of named values.

`layout` chooses the image, the label and the fields from the first rows. `labels` and `fields` convert the values.
"""
