"""Captions for reference images."""

import re
from pathlib import Path

import torch
from PIL import Image

from worldloom.inputs.images import decode_image
from worldloom.stages.encoder.story.precision import quickest_dtype
from worldloom.world.errors import WorldloomError

MOST_TOKENS = 48
# The question, and the start of the answer, which keeps out "The image shows".
_OF_SCENE = "Describe this place, its weather and its time of day in one sentence.", "The picture shows"
_OF_SUBJECT = "Describe the main subject, with its colours, in one sentence.", "The main subject is"


class Vision:
    """Describes a scene or a subject in one sentence. It owns the vision-language model."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        self._processor = AutoProcessor.from_pretrained(folder, local_files_only=True)
        # Seventeen tiles would take seventeen times as long.
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            self._processor.image_processor.do_image_splitting = False
        model = AutoModelForImageTextToText.from_pretrained(folder, local_files_only=True, dtype=quickest_dtype(device))
        self._model = model.to(device).eval()

    def describe(self, image: bytes, of_subject: bool) -> str:
        question, lead = _OF_SUBJECT if of_subject else _OF_SCENE
        messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
        text = f"{self._processor.apply_chat_template(messages, add_generation_prompt=True)} {lead}"
        inputs = self._processor(text=text, images=[Image.fromarray(decode_image(image))], return_tensors="pt")
        inputs = inputs.to(self._model.device, self._model.dtype)
        tokenizer = self._processor.tokenizer
        ends = [self._model.generation_config.eos_token_id, tokenizer.convert_tokens_to_ids(".")]
        ends = [end for some in ends for end in (some if isinstance(some, list) else [some]) if end is not None]
        output = self._model.generate(**inputs, max_new_tokens=MOST_TOKENS, do_sample=False, eos_token_id=ends)
        answer = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        if not (caption := " ".join(re.split(r"[.\n]", answer.strip())[0].split())):
            raise WorldloomError("the vision model said nothing of the image")
        return caption
