"""Speech to text, by Whisper, which is kept from inventing words for what is not speech."""

import math
from pathlib import Path

import numpy as np
import torch

from worldloom.media.audio_files import SPEECH_RATE
from worldloom.stages.encoder.story.whisper_network import UtteranceDecoding
from worldloom.world.errors import InputError

MAX_SECONDS = 30
POSITIONS_A_SECOND = 50  # of the encoder
LEAD_IN, MARGIN = 0.2, 1.0  # seconds of silence heard in full before and after the speech
QUIETEST, PEAK = 1e-4, 0.7
# More than anyone says. Other languages take more of Whisper's tokens for the same speech.
ENGLISH_TOKENS_A_SECOND, OTHER_TOKENS_A_SECOND, SPARE_TOKENS = 10, 25, 10
SURE_OF_LANGUAGE = 0.5
MOST_NO_SPEECH = 0.5  # Whisper's own probability that nobody speaks
LEAST_LOG_PROBABILITY = -1.0  # the mean over the tokens
# Given as the text that came before, it makes a world's words likelier than those that sound like them.
ENGLISH_CONTEXT = "In this world there can be rain, snow, fog, wind, night, water and fire."
_CPU = torch.device("cpu")


class Transcriber:
    """Transcribes utterances in one language. It owns the Whisper model."""

    def __init__(self, folder: Path, device: torch.device = _CPU, language: str = "en") -> None:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        try:
            processor = WhisperProcessor.from_pretrained(folder, local_files_only=True)
            model = WhisperForConditionalGeneration.from_pretrained(folder, local_files_only=True, dtype=torch.float32)
        except Exception as error:  # transformers and safetensors raise errors of many unrelated classes.
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"cannot load Whisper from {folder} ({cause}); download it again") from error
        self._model, self._device = model.to(device).eval(), device
        self._features, self._tokenizer = processor.feature_extractor, processor.tokenizer
        config = model.generation_config
        self._end, self._no_speech = self._tokenizer.eos_token_id, config.no_timestamps_token_id - 1
        task = []
        if config.is_multilingual:
            if f"<|{language}|>" not in config.lang_to_id:
                raise InputError(f"Whisper knows no language {language!r}; give a code such as 'en' or 'zh'")
            task = [config.lang_to_id[f"<|{language}|>"], config.task_to_id["transcribe"]]
        self._language = language if config.is_multilingual else "en"
        self._languages = {name.strip("<|>"): token for name, token in config.lang_to_id.items()} if task else {}
        self._start = config.decoder_start_token_id
        context = self._tokenizer.get_prompt_ids(ENGLISH_CONTEXT).tolist() if language == "en" else []
        self._opening = [*context, self._start, *task, config.no_timestamps_token_id]
        # Symbols, and the tokens after the end, which are all special.
        banned = [*config.suppress_tokens, *range(self._end + 1, model.config.vocab_size)]
        self._banned = torch.tensor(banned, device=device)

    @torch.inference_mode()
    def transcribe(self, samples: np.ndarray) -> str:
        """Return the words in an utterance, mono at 16 kHz, or "" if it has none."""
        if len(samples) > MAX_SECONDS * SPEECH_RATE:
            raise InputError(f"the utterance is longer than the limit of {MAX_SECONDS} s; split it")
        peak = np.abs(samples).max(initial=0)
        if not QUIETEST < peak < math.inf:
            return ""
        decoding, seconds = self._hear(samples * (PEAK / peak)), len(samples) / SPEECH_RATE
        # Asked without the context, which would make speech seem likelier.
        if decoding.begin([self._start]).softmax(0)[self._no_speech] > MOST_NO_SPEECH:
            return ""
        rate = ENGLISH_TOKENS_A_SECOND if self._language == "en" else OTHER_TOKENS_A_SECOND
        room = self._model.config.max_target_positions - len(self._opening)
        tokens, log_probability = self._read(decoding, min(SPARE_TOKENS + int(rate * seconds), room))
        text = self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()
        # Invented text is unlikely, or goes round in a loop and never ends.
        believable = log_probability > LEAST_LOG_PROBABILITY and tokens[-1] == self._end
        return text if believable and any(character.isalnum() for character in text) else ""

    @torch.inference_mode()
    def hint(self, samples: np.ndarray) -> str:
        """Explain to the speaker why `transcribe` may have found no words: it says which language is expected."""
        from transformers.models.whisper.tokenization_whisper import LANGUAGES

        def name(code: str) -> str:
            return LANGUAGES.get(code, code).title()

        listening, peak = f"this server listens for {name(self._language)}", np.abs(samples).max(initial=0)
        if not (self._languages and QUIETEST < peak < math.inf):
            return listening
        chances = self._hear(samples * (PEAK / peak)).begin([self._start]).softmax(0)
        likeliest = max(self._languages, key=lambda code: chances[self._languages[code]])
        if likeliest == self._language or chances[self._languages[likeliest]] < SURE_OF_LANGUAGE:
            return listening
        return f"it sounded like {name(likeliest)}, and {listening}"

    def _hear(self, samples: np.ndarray) -> UtteranceDecoding:
        samples = np.pad(samples, (min(int(LEAD_IN * SPEECH_RATE), MAX_SECONDS * SPEECH_RATE - len(samples)), 0))
        spectrogram = self._features(samples, sampling_rate=SPEECH_RATE, return_tensors="pt").input_features
        positions = int(POSITIONS_A_SECOND * (len(samples) / SPEECH_RATE + MARGIN))
        return UtteranceDecoding(self._model, spectrogram.to(self._device), positions)

    def _read(self, decoding: UtteranceDecoding, most: int) -> tuple[list[int], float]:
        """Decode greedily. Return the tokens, and the mean of their log-probabilities."""
        logits, tokens, total = decoding.begin(self._opening), list[int](), 0.0
        while True:
            score, token = logits.index_fill(0, self._banned, -math.inf).log_softmax(0).max(0)
            tokens.append(int(token))
            total += score.item()
            if tokens[-1] == self._end or len(tokens) == most:
                return tokens, total / len(tokens)
            logits = decoding.follow(tokens[-1:])
