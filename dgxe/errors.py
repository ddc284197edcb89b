"""The one exception that means "the user can fix this"."""


class DgxeError(ValueError):
    """Bad input or options. The message names the place, the cause and the remedy."""
