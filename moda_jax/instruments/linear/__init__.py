"""The bag-of-words instrument."""
