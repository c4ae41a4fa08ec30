"""The first three stages of ResNet-18, which start from published ImageNet weights."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from appliance.inference.manifests import TrainingData
from appliance.training.layers import convolution

PRETRAINED = "timm/resnet18.a1_in1k"
PRETRAINED_CREDIT = TrainingData(
    credit=f"{PRETRAINED}, Wightman 2021, trained on ImageNet-1k",
    terms="Apache-2.0; ImageNet's images are for non-commercial research",
)


class _Block(nn.Module):
    """Its attribute names are those of the published weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1, _ = convolution(inputs, outputs, stride=stride)
        self.conv2, self.bn2, _ = convolution(outputs, outputs)
        self.downsample = (
            convolution(inputs, outputs, 1, stride)[:2] if stride > 1 else nn.Identity()
        )

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(features)))))
        return functional.relu(self.downsample(features) + change)


class ResNet(nn.Module):
    """`depth` is how many of their two blocks the finer two stages keep."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.conv1, self.bn1, _ = convolution(3, 64, kernel=7, stride=2)
        self.layer1 = nn.Sequential(*(_Block(64, 64) for _ in range(depth)))
        self.layer2 = nn.Sequential(_Block(64, 128), *(_Block(128, 128) for _ in range(depth - 1)))
        self.layer3 = nn.Sequential(_Block(128, 256))

    def start_from_imagenet(self) -> None:
        published = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        self.load_state_dict({name: published[name] for name in self.state_dict()})

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features of 8-bit images at strides of 4, 8 and 16."""
        image = rgb.permute(0, 3, 1, 2).float() * (1 / 58) - 2
        stem = functional.max_pool2d(functional.relu(self.bn1(self.conv1(image))), 3, 2, 1)
        by4 = self.layer1(stem)
        by8 = self.layer2(by4)
        return by4, by8, self.layer3(by8)
