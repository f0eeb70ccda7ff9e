"""Claims on transformers whose weights are constructed to solve G z = b."""
