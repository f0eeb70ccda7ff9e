"""The rates and bounds of the main theorem, and of trained weights."""
