"""What builds the manual. docs/contributing.md has the commands."""
