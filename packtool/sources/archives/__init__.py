"""Zip and tar archives as folders, read in place. A member's name is only ever text: nothing is written under it.

`zip` and `tar` list one archive, and `tree` makes archives look like a folder.
"""
