"""A pack on disk or in object storage: its manifest, its files, and how they are opened."""
