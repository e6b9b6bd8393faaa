"""Input formats, one file each. A source lists samples and gives their bytes and labels, and does nothing else."""
