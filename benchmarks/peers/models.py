"""Export benchmark models, each as NAME.onnx with NAME.calibration.npz and NAME.evaluation.npz."""

import argparse
import shutil
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import onnx
import torch
from huggingface_hub import hf_hub_download

import networks
import samples
from feeds import Array, ModelFiles, write_arrays
from samples import ImageFormat, Samples

MINILM = "Xenova/all-MiniLM-L6-v2"
HALVES = (0.5, 0.5, 0.5)
IMAGENET = ImageFormat()


class Weights(Enum):
    """What a model's use asks of its weights."""

    PRETRAINED = auto()  # Its accuracy is measured.
    EITHER = auto()  # Its speed and placement are; pretrained weights are taken if they can be had.
    RANDOM = auto()  # Only its structure matters.


@dataclass(frozen=True)
class Classifier:
    """How to make one image model."""

    architecture: str
    weights: Weights
    form: ImageFormat = IMAGENET
    dynamo: bool = False
    folded: bool = True  # The exporter folds BatchNormalization into Conv.
    evaluation_feeds: int = 64


CLASSIFIERS = {
    "resnet18": Classifier("resnet18.a1_in1k", Weights.PRETRAINED),
    "resnet50": Classifier("resnet50.a1_in1k", Weights.PRETRAINED),
    "resnet18_dynamo": Classifier("resnet18.a1_in1k", Weights.PRETRAINED, dynamo=True),
    "resnet50_dynamo": Classifier("resnet50.a1_in1k", Weights.PRETRAINED, dynamo=True),
    "resnet50_unfolded": Classifier("resnet50.a1_in1k", Weights.PRETRAINED, folded=False),
    "vit_b16": Classifier(
        "vit_b16", Weights.PRETRAINED, ImageFormat(224, HALVES, HALVES), evaluation_feeds=32
    ),
    "mobilenet_v3": Classifier("mobilenetv3_small_100.lamb_in1k", Weights.PRETRAINED),
    "resnet34": Classifier("resnet34.a1_in1k", Weights.EITHER),
    "mobilenetv2": Classifier("mobilenetv2_100.ra_in1k", Weights.EITHER),
    "efficientnet_b0": Classifier("efficientnet_b0.ra_in1k", Weights.EITHER),
    "densenet121": Classifier("densenet121.ra_in1k", Weights.EITHER),
    "googlenet": Classifier("googlenet", Weights.RANDOM),
    "inception_v3": Classifier("inception_v3", Weights.RANDOM, ImageFormat(299, HALVES, HALVES)),
    "inception_v4": Classifier("inception_v4", Weights.RANDOM, ImageFormat(299, HALVES, HALVES)),
    "dpn92": Classifier("dpn92", Weights.RANDOM),
}
NAMES = [*CLASSIFIERS, "minilm"]


def build(classifier: Classifier, images: Array) -> tuple[torch.nn.Module, str]:
    """The network, and which weights it got."""
    if classifier.weights is not Weights.RANDOM:
        try:
            return networks.pretrained(classifier.architecture), "pretrained"
        except OSError as error:
            if classifier.weights is Weights.PRETRAINED:
                raise
            print(f"{classifier.architecture}: no pretrained weights ({type(error).__name__})")
    return networks.untrained(classifier.architecture, images), "random"


def export_classifier(classifier: Classifier, path: Path) -> Samples:
    """Write the model at batch 1, with a metadata entry `weights` that says which it has."""
    data = samples.photographs(classifier.form, classifier.evaluation_feeds)
    images = data.calibration["image"]
    network, weights = build(classifier, images)
    with torch.no_grad():
        torch.onnx.export(
            network,
            (torch.from_numpy(images[0]),),
            path,
            input_names=["image"],
            output_names=["logits"],
            opset_version=18 if classifier.dynamo else 17,  # Dynamo has nothing below 18.
            dynamo=classifier.dynamo,
            do_constant_folding=classifier.folded,
            external_data=False,
            verbose=False,
        )
    model = onnx.load(path)
    model.metadata_props.add(key="weights", value=weights)
    onnx.save(model, path)
    print(f"{path.stem}: {weights} weights")
    return data


def export(files: ModelFiles) -> None:
    """Write one model and its samples."""
    if files.name == "minilm":
        shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), files.model)
        data = samples.text(MINILM)
    else:
        data = export_classifier(CLASSIFIERS[files.name], files.model)
    write_arrays(files.calibration, data.calibration)
    write_arrays(files.evaluation, data.evaluation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="folder to fill")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(NAMES)}")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or NAMES:
        export(ModelFiles(arguments.folder, name))
        print(f"{name}: written", flush=True)


if __name__ == "__main__":
    main()
