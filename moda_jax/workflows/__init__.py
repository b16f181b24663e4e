"""One module per verb. Workflows return values and write nothing."""
