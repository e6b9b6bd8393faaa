"""Examples, the benchmark and the fuzzer. Run them from the repository's root, as `python -m scripts.NAME`."""
