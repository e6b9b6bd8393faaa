"""Image files and their pixels: decoding, geometry and statistics."""
