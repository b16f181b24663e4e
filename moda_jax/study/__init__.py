"""What a study consists of: a variable, the rows that were drawn, and their labels."""
