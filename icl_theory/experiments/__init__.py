"""The experiments behind the claims: from a seed and sizes to arrays."""
