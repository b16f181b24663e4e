"""Word vectors: generic ones, and those learned from a domain's text."""
