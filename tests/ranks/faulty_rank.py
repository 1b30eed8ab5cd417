"""A rank's program in which rank 1 runs out of memory for one seed, while the others wait for it in an exchange."""

import runpy

from worldloom.engine.parallel.ranks import Ranks
from worldloom.stages.denoiser.session import DenoiserSession

FATAL_SEED = 13

if __name__ == "__main__":
    generate = DenoiserSession.generate

    def generate_or_fail(session, request):
        if session.settings.seed == FATAL_SEED and Ranks.current().rank == 1:
            raise MemoryError
        return generate(session, request)

    DenoiserSession.generate = generate_or_fail
    runpy.run_module("worldloom.cli.rank", run_name="__main__")
