"""The one exception that users are meant to see."""


class FewlabelError(Exception):
    """A mistake in the input or options. The message names the cause and the fix."""
