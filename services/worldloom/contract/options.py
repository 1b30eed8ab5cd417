"""How stages are set up. Each name is also a flag and a WORLDLOOM_* variable."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StageOptions:
    model: str = "pocket"  # or a folder
    variant: tuple[str, ...] = ()  # the variants to load; by default the first one found
    base_dir: str | None = None
    high_noise_model: str | None = None
    low_noise_model: str | None = None
    device: str = "auto"
    backend: str = "auto"
    attention: str = "auto"
    threads: int | None = None  # for each stage; by default the model's choice
    cache_gib: float | None = None  # the page pool that all worlds share; by default from the device
    state_ttl: float = 120.0  # seconds of silence after which a stage frees a session
