"""Tables in every format: reading, finding columns, and writing."""
