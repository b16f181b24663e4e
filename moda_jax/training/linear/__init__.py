"""Training the bag-of-words model."""
