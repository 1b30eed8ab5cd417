from worldloom.denoiser.stage import DenoiserStage
from worldloom.hosting.triton.model import StageModel


class TritonPythonModel(StageModel):
    build = DenoiserStage.warm
