"""The kinds of model that turn rows into scores."""
