"""worldloom.v1.SessionService."""

from worldloom import v1
from worldloom.router.api.game_calls import GameCalls
from worldloom.router.api.play_calls import PlayCalls
from worldloom.router.api.transfer_calls import TransferCalls
from worldloom.router.api.world_calls import WorldCalls


class SessionService(PlayCalls, WorldCalls, GameCalls, TransferCalls, v1.SessionServiceServicer):
    """The calls of backends and players. Each base class has one group of them."""
