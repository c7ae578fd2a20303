"""openpi's client and the Gymnasium bridge drive the server, and LeRobot checks the answers."""

import json
import shutil
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest
import torch
from conftest import ROOT, run_example
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot_policy import load, relative_error
from openpi_client import msgpack_numpy
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

pytestmark = pytest.mark.quick

FIXED, WRIST, STATE = "observation.images.fixed", "observation.images.wrist", "observation.state"
SHORT = ["train.steps=5", "evaluation=null", "data.validation_fraction=0.25"]


@pytest.fixture(scope="module")
def recording(vlactl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabletop")
    return vlactl("simulate", "--to", folder / "data", "--episodes", 8, "--blocks", 3)


@pytest.fixture(scope="module")
def dataset(recording, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path_factory.mktemp("cache"))
        return LeRobotDataset("local/tabletop", root=recording["path"])


@pytest.fixture(scope="module")
def job(vlactl, recording):
    return run_example(vlactl, "tabletop.yaml", recording["path"], *SHORT)


def observe(sample):
    pictures = {key: (sample[key] * 255).round().byte().permute(1, 2, 0) for key in (FIXED, WRIST)}
    return {key: value.numpy() for key, value in (pictures | {STATE: sample[STATE]}).items()}


def test_lerobot_opens_the_recording(recording, dataset):
    assert dataset.meta.info.codebase_version == "v3.0"
    assert (dataset.num_episodes, len(dataset)) == (8, recording["frames"])
    samples = list(dataset)
    assert {sample["task"] for sample in samples} == {
        f"put the {color} block on the pad" for color in ("red", "blue", "yellow")
    }
    starts = [i for i, sample in enumerate(samples) if sample["frame_index"] == 0]
    assert starts == list(dataset.meta.episodes["dataset_from_index"])
    for key, axes in {"action": (0,), STATE: (0,), FIXED: (0, 2, 3), WRIST: (0, 2, 3)}.items():
        values = torch.stack([sample[key] for sample in samples])
        tolerance = 0.02 if "images" in key else 1e-5
        for name, expected in {"mean": values.mean(axes), "std": values.std(axes, False)}.items():
            stored = dataset.meta.stats[key][name].flatten()
            np.testing.assert_allclose(stored, expected, atol=tolerance)
    # The pictures are in step with the rows: a held block fills the wrist camera's middle.
    bright = {"red": [1, 0, 0], "blue": [0, 0, 1], "yellow": [1, 1, 0]}
    for sample in samples:
        if sample[STATE][3].item() == pytest.approx(0.09):
            assert (sample[WRIST][:, 48, 48] > 0.6).tolist() == bright[sample["task"].split()[2]]


@pytest.mark.parametrize(
    "settings",
    [
        ["model.act.n_action_steps=3", "data.image_size=null"],
        ["model.act.temporal_ensemble_coeff=0.3", "data.image_size=null"],
        ["model.act.n_action_steps=4"],
    ],
    ids=["chunks", "ensembling", "resized"],
)
def test_openpi_client_gets_lerobots_actions(vlactl, recording, dataset, tmp_path, settings):
    job = run_example(vlactl, "tabletop.yaml", recording["path"], *SHORT, *settings)
    assert vlactl("export", job, "--to", tmp_path / "policy")["warnings"] == []
    policy, before, after = load(tmp_path / "policy")
    episode = [observe(dataset[i]) for i in range(10)]
    prepared = [prepare_observation_for_inference(dict(o), torch.device("cpu")) for o in episode]
    expected = torch.cat([after(policy.select_action(before(o))) for o in prepared])
    # We round a resized picture to bytes, and LeRobot does not.
    tolerance = 1e-5 if "data.image_size=null" in settings else 1e-3

    for source in (job, tmp_path / "policy"):
        with vlactl.serve(source) as served:
            client = WebsocketClientPolicy("127.0.0.1", served["port"])
            broker = ActionChunkBroker(client, client.get_server_metadata()["action_horizon"])
            for _ in range(2):
                broker.reset()
                replies = [broker.infer(o | {"reset": o is episode[0]}) for o in episode]
                actions = torch.tensor(np.stack([reply["actions"] for reply in replies]))
                assert relative_error(actions, expected) < tolerance


def test_keys_are_mapped_and_the_api_key_is_checked(vlactl, job, dataset, tmp_path):
    plain = observe(dataset[3])
    with vlactl.serve(job) as served:
        expected = WebsocketClientPolicy(served["url"]).infer(plain)["actions"]

    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    maps = ["--map", f"{FIXED}=observation/image", "--map", f"{STATE}=arm+gripper"]
    with vlactl.serve(job, "--key-file", tmp_path / "key", *maps) as served:
        with pytest.raises(InvalidStatus, match="401"):
            WebsocketClientPolicy(served["url"], api_key="guess")
        theirs = {
            "observation/image": plain[FIXED],
            "images": {"wrist": plain[WRIST].transpose(2, 0, 1) / 255},
            "arm": plain[STATE][:3].astype(np.float64),
            "gripper": plain[STATE][3],
            "prompt": "anything",
        }
        actions = WebsocketClientPolicy(served["url"], api_key="secret").infer(theirs)["actions"]
    np.testing.assert_array_equal(actions, expected)


def test_a_bad_message_ends_only_its_connection(vlactl, job, dataset):
    good = observe(dataset[0])
    short = {b"__ndarray__": True, b"data": b"1234", b"dtype": "<f4", b"shape": [4]}
    with vlactl.serve(job) as served:
        bystander = WebsocketClientPolicy(served["url"])
        for message, reason in [
            (b"\xc1", "not one MessagePack map"),
            (b"\xdd\xff\xff\xff\xff", "not one MessagePack map"),
            (b"\x81\xa1a" * 1000 + b"\x01", "16 levels"),
            (bytes(65 << 20), "limit of 64 MiB"),
            (msgpack.packb({"state": [0, 0, 0, 0]}), f'lacks "{FIXED}"'),
            (msgpack_numpy.packb(good | {STATE: short}), "4 bytes of data"),
            (msgpack_numpy.packb(good | {STATE: np.zeros(5)}), "shape [5], not [4]"),
            (msgpack_numpy.packb(good | {STATE: np.full(4, np.nan)}), "not finite"),
            (msgpack_numpy.packb(good | {FIXED: good[FIXED] * 1.0}), "floats from 0 to 1"),
        ]:
            with connect(served["url"], proxy=None) as socket:
                socket.recv()
                socket.send(message)
                assert reason in socket.recv()
                with pytest.raises(ConnectionClosedError):
                    socket.recv()
        assert bystander.infer(good)["actions"].shape == (1, 4)


def test_the_bridge_scores_and_films_a_gymnasium_environment(vlactl, recording, tmp_path):
    shutil.copy(Path(__file__).with_name("toy_env.py"), tmp_path)
    run = ["env", "PYTHONPATH=.", sys.executable, str(ROOT / "bridges/gymnasium_bridge.py")]
    run += ["toy_env:Toy-v0", "--episodes=4", "--seed=0", "--videos=1", f"--camera={FIXED}"]
    suite = {"command": {"run": run, "working_dir": str(tmp_path), "map": [f"{STATE}=joints"]}}
    job = run_example(
        vlactl,
        "tabletop.yaml",
        recording["path"],
        *SHORT,
        "model.act.n_action_steps=2",
        f"evaluation.suites={json.dumps([suite])}",
    )
    result = next(entry for entry in vlactl("evals", job) if entry["suite"] == "command")
    assert result["error"] is None
    expected = {"success_rate": 0.25, "episodes": 4, "episode_length": 4.5, "reward": 2.25}
    assert result["values"].items() >= expected.items()
    assert [Path(path).name for path in result["media"]] == ["episode-000.mp4"]
