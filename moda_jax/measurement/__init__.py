"""From an instrument and some labels to an adapter and its estimates."""
