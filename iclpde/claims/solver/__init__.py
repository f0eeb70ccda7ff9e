"""Claims about solving conservation laws, and about identifying their flux."""
