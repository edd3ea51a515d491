"""An adapter that is trained on retrieval under a demand, and the model's tests before and after."""
