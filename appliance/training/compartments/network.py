"""The compartment network: the first block of three ResNet-18 stages, and a light decoder."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from appliance.domain.maps import Compartment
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


class _Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1, _ = convolution(3, 64, kernel=7, stride=2)
        self.layer1 = nn.Sequential(_Block(64, 64))
        self.layer2 = nn.Sequential(_Block(64, 128))
        self.layer3 = nn.Sequential(_Block(128, 256))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        stem = functional.max_pool2d(functional.relu(self.bn1(self.conv1(image))), 3, 2, 1)
        by4 = self.layer1(stem)
        by8 = self.layer2(by4)
        return by4, by8, self.layer3(by8)


class CompartmentNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = _Encoder()
        self.from16, self.from8, self.from4 = (convolution(n, 32, 1) for n in (256, 128, 64))
        self.blend = convolution(32, 32)
        self.classes = nn.Conv2d(32, len(Compartment), 1)

    def start_from_imagenet(self) -> None:
        published = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        self.encoder.load_state_dict({name: published[name] for name in self.encoder.state_dict()})

    def forward(self, rgb: Tensor) -> Tensor:
        by4, by8, by16 = self.encoder(rgb.permute(0, 3, 1, 2).float() * (1 / 58) - 2)
        coarse = self.from8(by8) + functional.interpolate(self.from16(by16), scale_factor=2.0)
        fine = self.from4(by4) + functional.interpolate(coarse, scale_factor=2.0)
        logits: Tensor = self.classes(self.blend(fine))
        return logits


class FrozenCompartmentNetwork(nn.Module):
    """8-bit tiles in; out, the chance of each class on a grid four times coarser."""

    def __init__(self, network: CompartmentNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> Tensor:
        # A mean over neighbours steadies the borders against the position of the stride.
        logits = functional.avg_pool2d(self.network(rgb), 3, 1, 1, count_include_pad=False)
        return logits.permute(0, 2, 3, 1).softmax(dim=3)
