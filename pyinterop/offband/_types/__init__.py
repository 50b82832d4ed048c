"""The names that stand for types, with one module for each family, imported when a value needs it."""
