"""What training finds, and the one-layer baseline of Cole et al."""
