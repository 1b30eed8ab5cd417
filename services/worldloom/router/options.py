"""How a router is set up. Each name is also a flag of `worldloom serve` and a WORLDLOOM_* variable."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RouterOptions:
    slots: int | None = None  # worlds on each worker; by default as many as its measured speed holds in real time
    one_device: bool = False  # the denoiser and the decoder take turns on the same hardware; not a flag
    max_queue: int = 64  # worlds that may wait for a slot
    max_replays: int = 8  # exports and spectators' replays at once, and as many again for players that resume
    # The rest are seconds.
    idle_timeout: float = 300.0  # without input, before a connected world parks
    disconnect_timeout: float = 5.0  # without a player, before a world parks
    max_lag: float = 2.0  # of video that a live reader may fall behind before frames are skipped
    heartbeat_interval: float = 2.0
    stage_timeout: float = 5.0  # the least silence after which a worker counts as hung
    journal_timeout: float = 60.0  # for which a world waits for the journal before its stream ends
    lease_ttl: float = 15.0  # for which a dead router's worlds keep their slots
    drain_timeout: float = 20.0  # for chunks in progress, when the router stops


@dataclass(frozen=True)
class ListenOptions:
    host: str = "127.0.0.1"
    port: int = 50051  # 0 for any free one
    admin_port: int | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    allow_unauthenticated: bool = False  # listen beyond loopback without API keys
