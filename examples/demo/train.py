"""Train the demo's residual CNN on Fashion-MNIST, and write it with its samples."""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

EPOCHS = 3
BATCH = 128
CALIBRATION_IMAGES = 128
TEST_IMAGES = 800
WHITE = 255.0

Bytes = NDArray[np.uint8]


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    """Images as [N,1,28,28] and labels as [N], from a pair of IDX files."""

    def payload(name: str, header: int) -> Bytes:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header).copy()

    return payload("images-idx3", 16).reshape(-1, 1, 28, 28), payload("labels-idx1", 8)


class Layer(nn.Module):
    """Conv, BatchNormalization, an optional residual Add, and Relu."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = self.norm(self.conv(x))
        return torch.relu(x if shortcut is None else x + shortcut)


class Block(nn.Module):
    """Two layers with a shortcut around them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = Layer(channels, channels)
        self.second = Layer(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.second(self.first(x), x)
        return result


class Network(nn.Module):
    """Seven convolutions and a linear classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Layer(1, 32)
        self.block1 = Block(32)
        self.widen1 = Layer(32, 80)
        self.block2 = Block(80)
        self.widen2 = Layer(80, 96)
        self.classifier = nn.Linear(96, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = self.block1(nn.functional.max_pool2d(self.stem(x), 2))
        x = self.block2(nn.functional.max_pool2d(self.widen1(x), 2))
        x = nn.functional.adaptive_avg_pool2d(self.widen2(x), 1)
        logits: Tensor = self.classifier(x.flatten(1))
        return logits


def train(images: Bytes, labels: Bytes) -> Network:
    """A trained network that takes raw pixel values."""
    network: Network = Network().to(memory_format=torch.channels_last)
    inputs, targets = torch.from_numpy(images) / WHITE, torch.from_numpy(labels).long()
    steps = len(inputs) // BATCH
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=EPOCHS * steps)
    for epoch in range(1, EPOCHS + 1):
        total = 0.0
        for batch in torch.randperm(len(inputs))[: steps * BATCH].split(BATCH):
            loss = nn.functional.cross_entropy(network(inputs[batch]), targets[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / steps:.3f}", flush=True)
    # The first weights take over the scaling of the pixels, so the graph needs no Div.
    network.stem.conv.weight.data /= WHITE
    network.eval()
    return network


def accuracy(network: Network, images: Bytes, labels: Bytes) -> float:
    """The share of images that the network labels correctly."""
    with torch.no_grad():
        logits = torch.cat([network(x.float()) for x in torch.from_numpy(images).split(BATCH)])
    return float(np.mean(logits.argmax(1).numpy() == labels))


def export(network: Network, path: Path) -> None:
    """Write the network as ONNX, with BatchNormalization left for the quantizer to fold."""
    torch.onnx.export(
        network.to(memory_format=torch.contiguous_format),
        (torch.zeros(1, 1, 28, 28),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
    onnx.checker.check_model(path, full_check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="folder of the four IDX files (default: that of Debian's dataset-fashion-mnist)",
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).parent, help="folder to fill")
    arguments = parser.parse_args()

    images, labels = read_split(arguments.data, "train")
    test_images, test_labels = read_split(arguments.data, "t10k")
    torch.manual_seed(0)
    network = train(images, labels)
    print(f"parameters: {sum(p.numel() for p in network.parameters()):,}")
    print(f"test accuracy: {accuracy(network, test_images, test_labels):.2%}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    export(network, arguments.output / "fashion.onnx")
    np.save(arguments.output / "calibration.npy", images[:CALIBRATION_IMAGES])
    np.save(arguments.output / "test_images.npy", test_images[:TEST_IMAGES])
    np.save(arguments.output / "test_labels.npy", test_labels[:TEST_IMAGES])


if __name__ == "__main__":
    main()
