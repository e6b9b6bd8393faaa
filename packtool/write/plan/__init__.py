"""Step 1: from a source and options to a recipe and a job for each split. Nothing is written here."""
