"""The read side. docs/architecture.md follows a batch through it."""
