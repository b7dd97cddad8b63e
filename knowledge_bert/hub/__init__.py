"""Model cards, and uploading."""
