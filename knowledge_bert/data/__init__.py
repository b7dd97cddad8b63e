"""Examples, the places that they come from, and a reader for each kind of annotation."""
