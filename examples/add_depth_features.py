"""Adds a depth teacher's features to a LeRobot data set, in place, for LingBot-VLA.

docs/models/lingbot.md shows how to call it. It needs NumPy and PyArrow.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

# From a camera's name, an episode_index and a frame_index, to [tokens, width].
Teacher = Callable[[str, int, int], npt.ArrayLike]


def add_depth_features(root: str | Path, cameras: list[str], teacher: Teacher) -> None:
    """Replaces each data file once it is whole, so it can be run again after a failure."""
    columns = {f"depth_features.{key.removeprefix('observation.images.')}": key for key in cameras}
    declared = {}
    for path in sorted(Path(root).glob("data/**/*.parquet")):
        kept = [name for name in pq.read_schema(path).names if name not in columns]
        table = pq.read_table(path, columns=kept).replace_schema_metadata()
        schema = table.schema
        for name in columns:
            schema = schema.append(pa.field(name, pa.list_(pa.float16())))
        draft = path.with_suffix(".partial")
        with pq.ParquetWriter(draft, schema, use_dictionary=False, write_statistics=False) as file:
            # Each row is a row group, which is the least that a reader can take.
            for number in range(table.num_rows):
                row = table.slice(number, 1)
                place = row["episode_index"][0].as_py(), row["frame_index"][0].as_py()
                for name, camera in columns.items():
                    values = np.asarray(teacher(camera, *place), np.float16).ravel()
                    cell = pa.ListArray.from_arrays([0, values.size], values)
                    row = row.append_column(name, cell)
                    declared[name] = {"dtype": "float16", "shape": [values.size], "names": None}
                file.write_table(row)
        draft.replace(path)
    info_path = Path(root) / "meta/info.json"
    info = json.loads(info_path.read_text(encoding="utf-8-sig"))
    info["features"] |= declared
    info_path.write_text(json.dumps(info, indent=4))
