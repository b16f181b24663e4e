"""The kinds of model that turn rows into scores: how each reads rows, and is stored."""
