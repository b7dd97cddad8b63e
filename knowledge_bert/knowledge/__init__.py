"""From graph files to a pack."""
