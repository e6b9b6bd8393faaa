"""From places to names, bytes and text: listings, patterns, compressed files and label files."""
