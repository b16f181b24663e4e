"""Pure fitting routines: arrays and pytrees in, arrays and pytrees out."""
