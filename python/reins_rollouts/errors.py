class ReinsError(Exception):
    """Anything that this package raises."""


class GatewayDown(ReinsError):
    """The gateway cannot be reached, or did not start."""


class KeyRefused(ReinsError):
    """The gateway wants another key."""


class RequestRefused(ReinsError):
    """The gateway found fault with a request, such as one for a recipe that does not exist."""


class NoController(ReinsError):
    """No controller takes the run's rollouts."""


class RunStopped(ReinsError):
    """The run ended with rollouts left to do. `reason` is a code, such as `faults` or `token_budget`."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
