"""The working commands as functions. Each reads its input, makes one call, and writes what comes back."""
