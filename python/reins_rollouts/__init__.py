"""Run agents through Reins, and get their rewards and tokens for training."""

from .errors import GatewayDown, KeyRefused, NoController, ReinsError, RequestRefused, RunStopped
from .gateway import Gateway
from .pause import Pause
from .private import PrivateGateway
from .results import Call, Group, Result, Trajectory
from .run import Run
from .stream import Stream

__all__ = [
    "Call",
    "Gateway",
    "GatewayDown",
    "Group",
    "KeyRefused",
    "NoController",
    "Pause",
    "PrivateGateway",
    "ReinsError",
    "RequestRefused",
    "Result",
    "Run",
    "RunStopped",
    "Stream",
    "Trajectory",
]
