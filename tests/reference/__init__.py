"""The kernel again, in NumPy and Pillow: an oracle that is written apart from the C, and is not shipped."""
