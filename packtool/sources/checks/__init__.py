"""Checks that need no knowledge of the format. They run once on its result, so they catch layouts that nobody foresaw.

Those that need decoded pixels are in write/commit/checks.py.
"""
