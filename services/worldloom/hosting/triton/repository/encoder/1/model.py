from worldloom.encoder.stage import EncoderStage
from worldloom.hosting.triton.model import StageModel


class TritonPythonModel(StageModel):
    build = EncoderStage.warm
