"""Models that others published: finding them, reading their files, and their tokenizers."""
