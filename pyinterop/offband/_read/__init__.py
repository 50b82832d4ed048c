"""From a blob to values, all at once or lazily."""
