"""DINOv2's small vision transformer, which starts from its published weights."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from appliance.inference.manifests import TrainingData

PRETRAINED = "facebook/dinov2-small"
PRETRAINED_CREDIT = TrainingData(credit=f"{PRETRAINED}, Oquab 2023", terms="Apache-2.0")

WIDTH, HEADS, DEPTH, PATCH_PX, PATCHES_ACROSS = 384, 6, 12, 14, 37
STRIDE = 16
"""Images are shrunk so that a patch covers this many of their pixels."""

_PUBLISHED_NAMES = {
    "embeddings.patch_embeddings.projection": "patches",
    "embeddings.cls_token": "summary",
    "embeddings.position_embeddings": "positions",
    "encoder.layer": "blocks",
    "attention.attention.": "",
    "attention.output.dense": "output",
    "mlp.": "",
    ".lambda1": "",
}
"""What to replace in the name of a published weight, to get its name here."""


class Dinov2(nn.Module):
    """From 8-bit images, channels last, to features at a stride of 16."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH_PX, PATCH_PX)
        self.summary = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, 1 + PATCHES_ACROSS**2, WIDTH))
        self.blocks = nn.Sequential(*(_Block() for _ in range(DEPTH)))
        self.layernorm = nn.LayerNorm(WIDTH, eps=1e-6)

    def load_published(self) -> None:
        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        del weights["embeddings.mask_token"]
        for published, own in _PUBLISHED_NAMES.items():
            weights = {name.replace(published, own): value for name, value in weights.items()}
        self.load_state_dict(weights)

    def forward(self, rgb: Tensor) -> Tensor:
        grid = [length // STRIDE for length in rgb.shape[1:3]]
        image = rgb.permute(0, 3, 1, 2).float() * (1 / 58) - 2
        shrunk = functional.interpolate(image, [PATCH_PX * n for n in grid], mode="bilinear")
        places = self.positions[:, 1:].mT.unflatten(2, (PATCHES_ACROSS, PATCHES_ACROSS))
        patches = self.patches(shrunk) + functional.interpolate(places, grid, mode="bilinear")
        summary = (self.summary + self.positions[:, :1]).expand(len(rgb), -1, -1)
        tokens = self.layernorm(self.blocks(torch.cat([summary, patches.flatten(2).mT], dim=1)))
        features: Tensor = tokens[:, 1:].mT.unflatten(2, grid)
        return features


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(WIDTH, eps=1e-6) for _ in range(2))
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.fc1 = nn.Linear(WIDTH, 4 * WIDTH)
        self.fc2 = nn.Linear(4 * WIDTH, WIDTH)
        self.layer_scale1, self.layer_scale2 = (nn.Parameter(torch.ones(WIDTH)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            layer(normed).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens.addcmul(self.layer_scale1, self.output(attended.transpose(1, 2).flatten(2)))
        change = self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))
        return tokens.addcmul(self.layer_scale2, change)
