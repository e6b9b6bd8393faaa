"""Looking at packs: what is in them, whether they are sound, and how fast they read."""
