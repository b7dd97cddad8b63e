"""Reading and writing files, for every layer above."""
