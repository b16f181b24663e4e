"""Linear heads on fixed features, sparse or dense: tuning them, fitting them, and using them."""
