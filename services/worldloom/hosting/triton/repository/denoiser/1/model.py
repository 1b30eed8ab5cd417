from worldloom.hosting.triton.model import StageModel
from worldloom.stages.denoiser.stage import DenoiserStage


class TritonPythonModel(StageModel):
    build = DenoiserStage.warm
