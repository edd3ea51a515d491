"""How a model is asked: for replies, for log-probabilities, or for its internals."""
