from worldloom.hosting.triton.model import StageModel
from worldloom.stages.encoder.stage import EncoderStage


class TritonPythonModel(StageModel):
    build = EncoderStage.warm
