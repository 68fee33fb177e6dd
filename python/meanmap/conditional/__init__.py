"""The conditional mean embedding, as a scikit-learn regressor and classifier."""

from meanmap._extras import needs_extra

with needs_extra("sklearn", "ConditionalEmbedding"):
    from meanmap.conditional._classifier import ConditionalEmbeddingClassifier
    from meanmap.conditional._regressor import ConditionalEmbedding

__all__ = ["ConditionalEmbedding", "ConditionalEmbeddingClassifier"]

# Pickles name this public module, so that the private ones can move.
ConditionalEmbedding.__module__ = ConditionalEmbeddingClassifier.__module__ = __name__
