"""The `moda` command: flags in, one workflow call, a summary out."""
