"""Has PyTorch, safetensors and huggingface_hub write the same few tensors in each of
their formats, for tests/engine/weights_file_test.cc.

    ./dev python tests/reference/weights.py
"""

import argparse
import fractions
import shutil
import zipfile
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

FOLDER = Path(__file__).with_name("weights")
TYPES = "float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64"
# The old format cannot hold these.
NEW_TYPES = "float8_e4m3fn float8_e5m2 uint16"


def of_types(names: str) -> dict[str, torch.Tensor]:
    return {name: torch.tensor([0.0, 1, 6]).to(getattr(torch, name)) for name in names.split()}


def tensors() -> OrderedDict[str, torch.Tensor]:
    shared = torch.arange(24.0).view(2, 3, 4) / 7
    return OrderedDict(
        whole=shared,
        offset=shared[1],
        turned=shared.permute(2, 0, 1),
        gaps=shared[:, 1:, ::2],
        repeated=shared[0, 0].expand(3, 4),
        scalar=shared[1, 2, 3],
        empty=torch.zeros(0, 5),
        parameter=torch.nn.Parameter(-shared[0]),
        **of_types(TYPES),
    )


def repack(name: str, compression: int) -> None:
    with (
        zipfile.ZipFile(FOLDER / "zip.pt") as source,
        zipfile.ZipFile(FOLDER / name, "w", compression) as target,
    ):
        for record in source.namelist():
            target.writestr(record, source.read(record))


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    state = tensors()
    plain = {name: tensor.detach().contiguous().clone() for name, tensor in state.items()}
    save_file(plain, FOLDER / "plain.safetensors")
    torch.save(state, FOLDER / "zip.pt")
    torch.save(state, FOLDER / "protocol5.pt", pickle_protocol=5)
    torch.save(state, FOLDER / "old.pth", _use_new_zipfile_serialization=False)
    save_file(of_types(NEW_TYPES), FOLDER / "new_types.safetensors")
    torch.save(of_types(NEW_TYPES), FOLDER / "new_types.pt")
    torch.save(
        {
            "epoch": 3,
            "seed": 2**70,
            "best": np.float64(0.5),
            "history": np.arange(3),
            "arguments": argparse.Namespace(lr=1e-3, tags={"a"}, size=torch.Size([1])),
            "optimizer": {"state": {0: {"exp_avg": torch.ones(2)}}},
            "model": {"state_dict": state},
            "ema": {"layers": [{"weight": torch.full((2,), 5.0)}]},
        },
        FOLDER / "nested.ckpt",
    )
    torch.save({"weight": torch.ones(1), "ratio": fractions.Fraction(1, 2)}, FOLDER / "code.pt")
    repack("compressed.pt", zipfile.ZIP_DEFLATED)
    # Every size and offset then takes the form that it has past 4 GB.
    with mock.patch("zipfile.ZIP64_LIMIT", 0):
        repack("zip64.pt", zipfile.ZIP_STORED)
    for name, safe in [("safetensors_shards", True), ("bin_shards", False)]:
        (FOLDER / name).mkdir()
        save_torch_state_dict(plain, FOLDER / name, max_shard_size=300, safe_serialization=safe)


if __name__ == "__main__":
    main()
