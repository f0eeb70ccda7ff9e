"""Claims on elliptic problems and their weak-form systems G z = b."""
