from worldloom.hosting.triton.model import StageModel
from worldloom.stages.decoder.stage import DecoderStage


class TritonPythonModel(StageModel):
    build = DecoderStage.warm
