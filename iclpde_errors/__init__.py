"""The one error that every package raises for a user's fault. It stands alone, so that they stay independent."""


class InputError(ValueError):
    """An input that cannot be used. The message says why, and what to do. Any other exception is a bug."""
