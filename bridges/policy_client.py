"""What the bridges share. It runs on Python 3.8, which CALVIN needs."""

from __future__ import annotations

import argparse
import contextlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from websockets.sync.client import connect


def pack_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    array = np.asarray(value)
    return {
        b"__ndarray__": True,
        b"data": array.tobytes(),
        b"dtype": array.dtype.str,
        b"shape": array.shape,
    }


class Policy:
    """One connection, which the server takes for one episode, or until a `reset`."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket
        self.inputs = list(msgpack.unpackb(socket.recv())["inputs"])

    def actions(self, observation: Mapping[str, Any]) -> Any:
        self._socket.send(msgpack.packb(observation, default=pack_numpy))
        reply = self._socket.recv()
        if isinstance(reply, str):
            sys.exit(f"the policy refused the observation: {reply}")
        array = msgpack.unpackb(reply)["actions"]
        return np.frombuffer(array[b"data"], array[b"dtype"]).reshape(array[b"shape"])


@contextlib.contextmanager
def open_policy(url: str) -> Iterator[Policy]:
    key = os.environ.get("VLA_API_KEY")
    headers = {"Authorization": f"Api-Key {key}"} if key else None
    # At low priority beside training, a pong may be late. Before version 15,
    # websockets neither pings nor looks for a proxy.
    recent = "proxy" in inspect.signature(connect).parameters
    options = {"proxy": None, "ping_timeout": None} if recent else {}
    with connect(url, additional_headers=headers, **options) as socket:
        yield Policy(socket)


def write_video(frames: list[Any], fps: float, path: Path) -> None:
    import imageio_ffmpeg

    height, width, _ = frames[0].shape
    writer = imageio_ffmpeg.write_frames(path, (width, height), fps=fps, macro_block_size=2)
    writer.send(None)
    for frame in frames:
        writer.send(np.ascontiguousarray(frame))
    writer.close()


def parse_bridge_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds those that every bridge has, and makes the folder for results."""
    add = parser.add_argument
    add("--videos", type=int, default=0, metavar="N", help="film the first N")
    add("--url", default=os.environ.get("VLA_POLICY_URL"), help="default: VLA_POLICY_URL")
    add("--out", type=Path, default=os.environ.get("VLA_EVAL_DIR"), help="default: VLA_EVAL_DIR")
    options = parser.parse_args()
    if not options.url or not options.out:
        parser.error("outside a job, give --url (of `vlactl serve`) and --out")
    options.out.mkdir(parents=True, exist_ok=True)
    return options
