"""Prints size, KL divergence and times of quantized chat models: decoders.py FLOAT MODEL...

Each is an .onnx file with a cache, and FLOAT has its tokenizer.json beside it. The word `peer` in
place of a model stands for FLOAT after ONNX Runtime's own 4-bit quantizer.
"""

import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from tokenizers import Tokenizer

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]
WINDOWS, LENGTH, HEAD_SIZE = 8, 256, 64


class Chat:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)

    def run(self, ids: Ids, cache: list[Floats] | None = None) -> tuple[Floats, list[Floats]]:
        """The logits, and the cache to go on from."""
        inputs = self.session.get_inputs()
        slots = [each for each in inputs if each.name.startswith("past")]
        outputs = ["logits", *(each.name.replace("past_key_values", "present") for each in slots)]
        cache = cache or [np.zeros((1, s.shape[1], 0, HEAD_SIZE), np.float32) for s in slots]
        places = np.arange(cache[0].shape[2] + len(ids))[None]
        feed = {
            "input_ids": ids[None],
            "attention_mask": np.ones_like(places),
            "position_ids": places[:, -len(ids) :],
            **{slot.name: part for slot, part in zip(slots, cache, strict=True)},
        }
        logits, *after = self.session.run(outputs, {each.name: feed[each.name] for each in inputs})
        return logits[0], after

    def log_shares(self, ids: Ids) -> Floats:
        """Of the second half of a window, but for its last token."""
        logits = self.run(ids)[0][LENGTH // 2 : -1]
        logits -= logits.max(-1, keepdims=True)
        shares: Floats = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
        return shares

    def least_ms(self, ids: Ids, cache: list[Floats] | None, runs: int) -> float:
        times = []
        for _ in range(runs):
            start = time.thread_time()
            self.run(ids, cache)
            times.append(time.thread_time() - start)
        return 1e3 * min(times)


def by_the_peer(source: Path, folder: Path) -> Path:
    quantizer = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, folder / "peer.onnx")
    return folder / "peer.onnx"


def main(source: Path, names: list[str], folder: Path) -> None:
    text = " ".join(topics[name] for name in ("execmodel", "objects", "exceptions"))
    tokenizer = Tokenizer.from_file(str(source.with_name("tokenizer.json")))
    ids = np.array(tokenizer.encode(" ".join(text.split())).ids[: WINDOWS * LENGTH])
    windows = ids.reshape(WINDOWS, LENGTH)
    wanted: list[Floats] = []
    print("| Model | MB | KL | Prompt, ms | Token, ms |\n|---|--:|--:|--:|--:|")
    for name in [str(source), *names]:
        path = by_the_peer(source, folder) if name == "peer" else Path(name)
        chat = Chat(path)
        wanted = wanted or [chat.log_shares(window) for window in windows]
        rows = zip(wanted, map(chat.log_shares, windows), strict=True)
        divergence = np.mean([(np.exp(p) * (p - q)).sum(-1) for p, q in rows])
        size = sum(part.stat().st_size for part in path.parent.glob(f"{path.name}*"))
        prompt = chat.least_ms(windows[0], None, 3)
        token = chat.least_ms(ids[:1], chat.run(windows[0])[1], 40)
        print(f"| {name} | {size / 1e6:.1f} | {divergence:.4f} | {prompt:.0f} | {token:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Path(sys.argv[1]), sys.argv[2:], Path(work))
