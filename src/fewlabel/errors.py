"""The exceptions that users are meant to see."""


class FewlabelError(Exception):
    """A mistake in the input or options. The message names the cause and the fix."""


class DownloadError(FewlabelError):
    """Pretrained weights could not be fetched. `cause` and `fix` are each a sentence."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"
