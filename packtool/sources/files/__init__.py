"""From places to names and text: listings, patterns and label files."""
