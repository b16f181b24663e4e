"""How often the intervals of `estimate` hold, on real labels."""
