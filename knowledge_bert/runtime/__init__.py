"""All that a checkpoint ships. It needs only torch and transformers, and imports as `from .x import y`."""
