"""Has Python, NumPy and PyTorch store the same numbers in each of their ways, for
tests/data/python_values_test.cc.

    ./dev python tests/reference/python_values.py
"""

import pickle
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).with_name("python_values")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    numbers = np.array([[1, 2, 3], [4, 5, 200]])
    wider = torch.zeros(5, 4)
    wider[1:4, 2:] = torch.tensor(numbers.T)
    arrays = [numbers.astype(kind) for kind in ("f8", "f4", "f2", "i8", "i4", "i2", "u1")]
    arrays.append(np.asfortranarray(numbers))
    values = {
        "numbers": [*arrays, *map(torch.from_numpy, arrays), wider[1:4, 2:].T],
        "integers": [7, np.int64(7), np.uint8(7), torch.tensor(7), 7.0],
        "texts": ["caf\u00e9", np.str_("caf\u00e9")],
    }
    for protocol in (2, 4, 5):
        (FOLDER / f"{protocol}.pkl").write_bytes(pickle.dumps(values, protocol))
    np.save(FOLDER / "fortran.npy", arrays[-1])


if __name__ == "__main__":
    main()
