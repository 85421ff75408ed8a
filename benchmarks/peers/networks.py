"""The image classifiers of the benchmarks, as PyTorch modules."""

import timm
import torch
import torchvision
from torch import Tensor, nn

from feeds import Array


class VisionTransformer(nn.Module):
    """Google's pretrained ViT-B/16, returning only its logits."""

    def __init__(self) -> None:
        from transformers import ViTForImageClassification  # Slow to import, and needed only here.

        super().__init__()
        self.model = ViTForImageClassification.from_pretrained(
            "google/vit-base-patch16-224", attn_implementation="eager"
        )

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.model(pixel_values=image).logits
        return logits


def pretrained(architecture: str) -> nn.Module:
    """A classifier with its published weights. Raises OSError if the hub does not give them."""
    network: nn.Module = (
        VisionTransformer()
        if architecture == "vit_b16"
        else timm.create_model(architecture, pretrained=True)
    )
    return network.eval()


def untrained(architecture: str, feeds: Array) -> nn.Module:
    """A classifier with seeded weights, whose activations neither vanish nor explode on feeds."""
    torch.manual_seed(0)
    network: nn.Module = (
        torchvision.models.googlenet(aux_logits=False, init_weights=True)
        if architecture == "googlenet"
        else timm.create_model(architecture)
    )
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None  # A plain average over the passes below.
            # timm zeroes the last scale of a residual branch, which would leave the branch dead.
            nn.init.uniform_(module.weight, 0.5, 1.0)
            nn.init.normal_(module.bias, std=0.1)
    network.train()
    with torch.no_grad():
        for batch in torch.from_numpy(feeds[:15, 0]).split(5):
            network(batch)
    return network.eval()
