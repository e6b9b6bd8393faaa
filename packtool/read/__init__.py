"""The read side: which samples, which pixels, and the threads that have them ready in time."""
