"""Prints when each word of a transcript is spoken, in Kaldi's CTM format, with a wav2vec 2.0 CTC model.

A word that is only a * stands for speech that the transcript leaves out.

pip install transformers librosa
python wav2vec2_timestamps.py hello.wav "Hello, world."
python wav2vec2_timestamps.py lecture.wav "* and that is why it converges *"
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import librosa
import torch
from rnntlab.torch import forced_align, format_ctm, token_spans, word_spans
from torch import Tensor
from transformers import AutoModelForCTC, AutoProcessor

LEFT_OUT = "*"


class Transcript(NamedTuple):
    words: list[str]
    targets: list[int]
    word_ids: list[int]


@torch.no_grad()
def log_probs_of(model: Any, processor: Any, path: Path) -> Tensor:
    """(1, T, V)"""
    rate = processor.feature_extractor.sampling_rate
    inputs = processor(librosa.load(path, sr=rate)[0], sampling_rate=rate, return_tensors="pt")
    logits: Tensor = model(**inputs).logits
    return logits.log_softmax(-1)


def spelled(text: str, tokenizer: Any, wildcard: int) -> Transcript:
    """With the model's separator between words. Whatever it cannot spell, such as punctuation, is left out."""
    vocabulary = tokenizer.get_vocab()
    transcript = Transcript([], [], [])
    for word in text.split():
        cased = word.upper() if "A" in vocabulary else word.lower()
        labels = [wildcard] if word == LEFT_OUT else [vocabulary[letter] for letter in cased if letter in vocabulary]
        if labels:
            separator = [tokenizer.word_delimiter_token_id] if transcript.words else []
            transcript.targets.extend(separator + labels)
            transcript.word_ids.extend([-1] * len(separator) + [len(transcript.words)] * len(labels))
            transcript.words.append(word)
    return transcript


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", type=Path)
    parser.add_argument("transcript")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="a name on the hub, or a folder")
    arguments = parser.parse_args()

    processor = AutoProcessor.from_pretrained(arguments.model)
    model = AutoModelForCTC.from_pretrained(arguments.model)
    blank, wildcard = model.config.pad_token_id, model.config.vocab_size
    words, targets, word_ids = spelled(arguments.transcript, processor.tokenizer, wildcard)
    if not words:
        parser.error("the model has none of the transcript's letters")
    log_probs = log_probs_of(model, processor, arguments.audio)
    # At a log-prob of 0 the wildcard would also take frames from the words beside it.
    path, scores = forced_align(log_probs, [targets], blank=blank, wildcard=wildcard, wildcard_log_prob=-1, check=False)
    if path[0, 0] < 0:
        parser.error("the audio is too short for the transcript")

    spans = word_spans(token_spans(path[0], scores[0], blank), word_ids)
    frame_seconds = model.config.inputs_to_logits_ratio / processor.feature_extractor.sampling_rate
    print(format_ctm("_".join(arguments.audio.stem.split()), words, spans, frame_seconds), end="")


if __name__ == "__main__":
    main()
