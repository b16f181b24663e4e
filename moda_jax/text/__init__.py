"""Text in, arrays out: cleaning, tokens, vocabularies and features."""
