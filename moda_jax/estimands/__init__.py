"""The quantities that a study reports, corrected with the labels and given intervals."""
