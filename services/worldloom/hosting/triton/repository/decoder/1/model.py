from worldloom.decoder.stage import DecoderStage
from worldloom.hosting.triton.model import StageModel


class TritonPythonModel(StageModel):
    build = DecoderStage.warm
