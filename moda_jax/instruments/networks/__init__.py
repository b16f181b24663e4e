"""What all neural instruments share: packing texts, scoring them, and storing weights."""
