"""From a value to a blob."""
