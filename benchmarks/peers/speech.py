"""Prints Whisper's word errors before and after the plain call: speech.py QFUSE FOLDER WORK

FOLDER is optimum's export, with a merged decoder. The speech is model-written sentences, which the
voices of `flite` read.
"""

import re
import subprocess
import sys
import time
import wave
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from transformers import WhisperProcessor

from sentences import CALIBRATION, EVALUATION

Floats = NDArray[np.float32]
VOICES = ["slt", "awb", "rms", "kal16"]
MODELS = ["encoder_model.onnx", "decoder_model_merged.onnx"]
# Start, English, transcribe, no timestamps; and the end.
PROMPT, END = [50258, 50259, 50359, 50363], 50257


def spoken(sentences: list[str], processor: WhisperProcessor, work: Path) -> Floats:
    clips = []
    for index, sentence in enumerate(sentences):
        voice = VOICES[index % len(VOICES)]
        command = ["flite", "-voice", voice, "-t", sentence, "-o", str(work / "clip.wav")]
        subprocess.run(command, check=True)
        with wave.open(str(work / "clip.wav")) as clip:
            clips.append(np.frombuffer(clip.readframes(clip.getnframes()), np.int16) / 2**15)
    return np.array(processor(clips, sampling_rate=16000).input_features, np.float32)


def transcribe(sessions: list[onnxruntime.InferenceSession], features: Floats) -> list[int]:
    encoder, decoder = sessions
    slots = [each for each in decoder.get_inputs() if each.name.startswith("past")]
    outputs = ["logits", *(each.name.replace("past_key_values", "present") for each in slots)]
    feed = {s.name: np.zeros((1, s.shape[1], 0, s.shape[3]), np.float32) for s in slots}
    feed["encoder_hidden_states"] = encoder.run(None, {"input_features": features[None]})[0]
    tokens: list[int] = []
    while len(tokens) < 60 and END not in tokens:
        step = {"input_ids": [tokens[-1:] or PROMPT], "use_cache_branch": [bool(tokens)]}
        logits, *cache = decoder.run(outputs, feed | {k: np.array(v) for k, v in step.items()})
        feed |= {slot.name: part for slot, part in zip(slots, cache, strict=True) if part.size}
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


def edits(wanted: list[str], found: list[str]) -> int:
    row = list(range(len(found) + 1))
    for word in wanted:
        above, row = row, [row[0] + 1]
        for i, other in enumerate(found):
            row.append(min(above[i] + (word != other), above[i + 1] + 1, row[i] + 1))
    return row[-1]


def by_the_peer(source: Path, folder: Path) -> Path:
    """In 7 bits, so that it cannot saturate either."""
    folder.mkdir()
    for name in MODELS:
        quantize_dynamic(
            source / name,
            folder / name,
            ["MatMul", "Gemm", "Gather"],
            per_channel=True,
            reduce_range=True,
            extra_options={"EnableSubgraph": True},
        )
    return folder


def main(qfuse: str, source: Path, work: Path) -> None:
    work.mkdir()
    processor = WhisperProcessor.from_pretrained(source)
    np.save(work / "samples.npy", spoken(CALIBRATION[:16], processor, work))
    clips = spoken(EVALUATION, processor, work)
    calls = {"plain": [], "with-samples": ["--calibration-data", str(work / "samples.npy")]}
    for name, words in calls.items():
        subprocess.run([qfuse, "quantize", str(source), "-o", str(work / name), *words], check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    truth = [words_of(sentence) for sentence in EVALUATION]
    print("| Model | MB | Word errors | Milliseconds a clip |\n|---|--:|--:|--:|")
    for folder in [source, *(work / name for name in calls), by_the_peer(source, work / "peer")]:
        sessions = [onnxruntime.InferenceSession(folder / name, options) for name in MODELS]
        start = time.thread_time()
        heard = [transcribe(sessions, clip) for clip in clips]
        each = 1e3 * (time.thread_time() - start) / len(clips)
        texts = processor.batch_decode(heard, skip_special_tokens=True)
        errors = sum(map(edits, truth, map(words_of, texts)))
        size = sum((folder / name).stat().st_size for name in MODELS) / 1e6
        print(f"| {folder.name} | {size:.1f} | {errors} of {sum(map(len, truth))} | {each:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
