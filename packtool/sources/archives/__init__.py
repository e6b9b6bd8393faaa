"""Zip and tar archives as folders, read in place. A member's name is only ever text: nothing is written under it.

`zip` and `tar` list one archive, `place` makes archives look like a folder, and `opening` finds them in a path.
"""
