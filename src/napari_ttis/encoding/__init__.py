"""From a bare slide to embeddings, and from text to class vectors."""
