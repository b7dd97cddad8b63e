"""The public class, under its usual name."""

from .modeling import KnowledgeBertConfig

__all__ = ["KnowledgeBertConfig"]
