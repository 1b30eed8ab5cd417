"""Errors whose message is written for the user, and so is shown without a traceback."""


class WorldloomError(Exception):
    """Something the user can act on."""


class InputError(WorldloomError):
    """An input is wrong or past a limit. The message names the cause and the cure."""
