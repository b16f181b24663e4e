"""The producer's side: from a labelled corpus to an instrument."""
