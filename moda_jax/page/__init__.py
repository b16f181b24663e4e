"""The local page on which coders label a sample."""
