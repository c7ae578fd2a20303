"""Records torchvision's colour changes for tests/engine/augmentation_test.cc.

./dev python tests/reference/colors.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torchvision.transforms.v2 import functional

# Brightness, contrast, saturation and hue.
CHANGES = [
    (1.4, 1, 1, 0),
    (1, 0.6, 1, 0),
    (1, 1, 1.8, 0),
    (1, 1, 1, 0.3),
    (1, 1, 1, -0.5),
    (0.8, 1.3, 0.5, -0.07),
]


def change(picture: torch.Tensor, factors: tuple[float, float, float, float]) -> torch.Tensor:
    """In floats, so that only the result is rounded."""
    image = picture.permute(2, 0, 1) / 255
    image = functional.adjust_brightness(image, factors[0])
    image = functional.adjust_contrast(image, factors[1])
    image = functional.adjust_saturation(image, factors[2])
    image = functional.adjust_hue(image, factors[3])
    return image.permute(1, 2, 0) * 255


def main() -> None:
    torch.manual_seed(0)
    picture = torch.randint(256, (8, 8, 3), dtype=torch.uint8)
    picture[0, :3] = torch.tensor([[0, 0, 0], [90, 90, 90], [255, 255, 0]])
    tensors = {
        "picture": picture,
        "changes": torch.tensor(CHANGES),
        "results": torch.stack([change(picture, factors) for factors in CHANGES]),
    }
    save_file(tensors, Path(__file__).with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
