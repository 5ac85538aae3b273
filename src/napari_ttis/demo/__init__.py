"""The sample case: a slide drawn by code, its embeddings, and a model trained on its like."""
