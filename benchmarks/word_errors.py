"""Whisper's word error rate on separated talkers, beside that on the first microphone.

python benchmarks/word_errors.py SET_DIRECTORY [--model openai/whisper-base]

The set is the yardstick's meeting. Each true turn is transcribed on its own, and the transcript of the
talker's reference counts as correct. It needs `pip install transformers jiwer`, and downloads the model.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import auricle
from auricle.datasets.references import find_reference_audio, read_turns

RATE = 16000
MIN_TURN_S = 1.0
MIN_OVERLAP_SHARE = 0.25
MAX_TOKENS_PER_SECOND = 8  # Bounds a transcript that repeats itself.


def transcribe(clips):
    features = processor(
        [clip / np.abs(clip).max(initial=1e-9) for clip in clips], sampling_rate=RATE, return_tensors="pt"
    )
    with torch.inference_mode():
        tokens = model.generate(
            features.input_features,
            language="en",
            max_new_tokens=round(MAX_TOKENS_PER_SECOND * len(clips[0]) / RATE) + 4,
        )
    return [
        processor.tokenizer.normalize(text)
        for text in processor.batch_decode(tokens, skip_special_tokens=True)
    ]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("directory", type=Path)
parser.add_argument("--model", default="openai/whisper-base")
args = parser.parse_args()
processor = WhisperProcessor.from_pretrained(args.model)
model = WhisperForConditionalGeneration.from_pretrained(args.model)
transcripts = defaultdict(list)
for path in sorted(args.directory.glob("*.wav")):
    microphone = soundfile.read(path)[0][:, 0]
    references = soundfile.read(find_reference_audio(path))[0].T
    outputs = np.array(
        list(auricle.separate(path, args.directory / "array.json", speech_only=True).audio.values())
    )
    best_outputs = outputs[(references @ outputs.T).argmax(axis=1)]
    turns = read_turns(path.with_suffix(".rttm"))
    for start_s, end_s, speaker in turns:
        if end_s - start_s >= MIN_TURN_S:
            others = (turn for turn in turns if turn.speaker != speaker)
            overlap_s = sum(max(min(end_s, turn.end_s) - max(start_s, turn.start_s), 0) for turn in others)
            part = slice(round(start_s * RATE), round(end_s * RATE))
            texts = transcribe(
                [references[int(speaker), part], microphone[part], best_outputs[int(speaker), part]]
            )
            transcripts[
                "overlapped" if overlap_s >= MIN_OVERLAP_SHARE * (end_s - start_s) else "other"
            ].append(texts)
for kind, rows in transcripts.items():
    expected, *results = map(list, zip(*(row for row in rows if row[0].strip())))
    rates = [f"{100 * jiwer.wer(expected, result):.1f}%" for result in results]
    print(f"{len(expected)} {kind} turns: microphone 1 {rates[0]}, separated {rates[1]}")
