"""Files: tables, lexicons and bundle folders."""
