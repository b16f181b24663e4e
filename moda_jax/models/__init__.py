"""Pure model definitions."""
