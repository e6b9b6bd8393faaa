"""What names and folders mean, for every format: splits, classes, masks, and which file goes with which."""
