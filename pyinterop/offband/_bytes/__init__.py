"""The bytes of a blob, and the memory and files that hold them."""
