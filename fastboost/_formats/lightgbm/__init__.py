"""LightGBM's text format: text <-> `Document` <-> `Model`."""

from .document import Document, Tree
from .reading import stored_leaf_ids, to_model
from .text import parse, render
from .writing import leaf_ids, to_document

__all__ = [
    "Document",
    "Tree",
    "leaf_ids",
    "parse",
    "render",
    "stored_leaf_ids",
    "to_document",
    "to_model",
]
