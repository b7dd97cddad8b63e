"""Every alignment of the same TransE embeddings of MeSH into bert-base-uncased, on the same held-out entities."""

import numpy as np
from common import mesh, report

from knowledge_bert.knowledge.vectors import VECTORS, Ingredients, compute_vectors
from knowledge_bert.options import VectorOptions

if __name__ == "__main__":
    ingredients, results = Ingredients(mesh(), "google-bert/bert-base-uncased", VectorOptions()), {}
    print(f"{ingredients.embeddings.known.sum()} entities have an embedding.")
    for name in VECTORS:
        if VECTORS[name].needs_embeddings and "definition" not in name:
            compute_vectors(name, ingredients, np.arange(1))
            results[name] = ingredients.report["alignment"]
    report(results)
