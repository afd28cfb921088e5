"""LightGBM's text format: text <-> `Document` <-> `Model`."""

from .document import Document, Tree
from .reading import to_model
from .text import parse, render
from .writing import leaf_ids, to_document

__all__ = ["Document", "Tree", "leaf_ids", "parse", "render", "to_document", "to_model"]
