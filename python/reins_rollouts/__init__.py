"""Run agents through Reins, and get their rewards and tokens for training."""

from .errors import GatewayDown, KeyRefused, NoController, ReinsError, RequestRefused, RunStopped
from .gateway import Gateway, Pause
from .private import PrivateGateway
from .results import Call, Group, Result, Trajectory
from .run import Run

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
    "Trajectory",
]
