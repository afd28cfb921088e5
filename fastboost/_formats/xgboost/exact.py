"""One of fastboost's own files, carried in an attribute of an XGBoost document.

XGBoost's formats round to float32, and lack class labels and much of how we read columns. With this
copy, a model that `compat` saved comes back without any change. Other readers pass over it.
"""

import base64
import hashlib

import numpy as np

from ..stored import Fields
from .document import Document, listed_numbers, trees_of

ATTRIBUTE = "fastboost"
_DECISIVE = (
    "categories", "default_left", "leaf_weights", "left_children", "right_children",
    "split_conditions", "split_indices",
)  # fmt: skip


def attach(document: Document, data: bytes) -> None:
    text = f"{_digest(document)} {base64.b64encode(data).decode()}"
    document["learner"]["attributes"][ATTRIBUTE] = text


def detach(document: Document) -> bytes | None:
    """Remove the copy, and return it unless another program has changed the model since."""
    learner = Fields(document, "the model").part("learner")
    if "attributes" not in learner.values or ATTRIBUTE not in learner.get("attributes", dict):
        return None
    digest, _, text = str(learner.get("attributes").pop(ATTRIBUTE)).partition(" ")
    return base64.b64decode(text) if digest == _digest(document) else None


def _digest(document: Document) -> str:
    learner = Fields(document, "the model").part("learner")
    digest = hashlib.sha256(learner.part("objective").get("name", str).encode())
    # XGBoost spells out a base_score that all outputs share.
    start = listed_numbers(learner.part("learner_model_param").get("base_score", str))
    digest.update((start[:1] if len(set(start)) == 1 else start).astype("<f4").tobytes())
    for tree in map(dict, trees_of(document)):
        for name in _DECISIVE:
            digest.update(np.asarray(tree.get(name, ()), "<f4").tobytes())
    return digest.hexdigest()
