"""The public class, under its usual name."""

from .modeling import KnowledgeBertTokenizer

__all__ = ["KnowledgeBertTokenizer"]
