"""Label tables, in the order of their steps.

`delimited` and `json_rows` turn a file into a `Sheet`. `columns` chooses its columns, `rows` holds their cells,
`labels` says what those mean, and `joining` gives each image its own. A file is streamed, and never held whole.
"""
