"""Requests shaped as those of openpi's LIBERO, DROID and ALOHA clients, sent by openpi-client."""

import numpy as np
import pytest
from conftest import run_example
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.image_tools import resize_with_pad
from openpi_client.websocket_client_policy import WebsocketClientPolicy

pytestmark = pytest.mark.quick

STATE, TASK = "observation.state", "fold the towel"
# The cameras, their height beside a width of 224, and the widths of the state and the action.
# At those sizes a client only pads, so the replies can be compared exactly.
ROBOTS = {
    "libero": (["image", "image2"], 224, 8, 7),
    "droid": (["exterior_1_left", "wrist_left"], 126, 8, 8),
    "aloha": (["top", "cam_left_wrist"], 168, 14, 14),
}


def sense(robot, seed):
    cameras, height, state, _ = ROBOTS[robot]
    random = np.random.default_rng(seed)
    pictures = {
        f"observation.images.{name}": random.integers(0, 256, (height, 224, 3), np.uint8)
        for name in cameras
    }
    return pictures | {STATE: random.normal(size=state).astype(np.float32)}


def as_its_client_sends(robot, sensed):
    *pictures, state = sensed.values()
    outer, wrist = (resize_with_pad(picture, 224, 224) for picture in pictures)
    state = state.astype(np.float64)
    if robot == "libero":
        keys = {"image": outer, "wrist_image": wrist, "state": state}
    elif robot == "droid":
        keys = {"exterior_image_1_left": outer, "wrist_image_left": wrist}
        keys |= {"joint_position": state[:7], "gripper_position": state[7:]}
    else:
        images = {"cam_high": outer, "cam_left_wrist": wrist, "cam_low": np.zeros_like(outer)}
        return {"state": state, "images": {k: v.transpose(2, 0, 1) for k, v in images.items()}}
    return {f"observation/{key}": value for key, value in keys.items()} | {"prompt": TASK}


def record(robot, root):
    frames = [sense(robot, i) for i in range(6)]
    for i, frame in enumerate(frames):
        frame["action"] = np.sin(np.arange(ROBOTS[robot][3], dtype=np.float32) + i)
    features = {
        key: {"dtype": "image" if value.ndim == 3 else "float32", "shape": value.shape}
        | {"names": ["height", "width", "channel"] if value.ndim == 3 else None}
        for key, value in frames[0].items()
    }
    dataset = LeRobotDataset.create("local/" + robot, 10, features, root=root, use_videos=False)
    for i, frame in enumerate(frames):
        dataset.add_frame(frame | {"task": TASK})
        if i % 3 == 2:
            dataset.save_episode()
    dataset.finalize()
    return root


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return {robot: record(robot, tmp_path_factory.mktemp(robot) / "data") for robot in ROBOTS}


def train(vlactl, data, steps, *settings):
    chunk = [f"model.pi0.chunk_size={steps}", f"model.pi0.n_action_steps={steps}"]
    short = ["train.steps=2", "evaluation=null", "data.validation_fraction=0", "resources.ranks=1"]
    return run_example(vlactl, "pi0-tiny.yaml", data, *chunk, *short, *settings)


@pytest.fixture(scope="module")
def jobs(vlactl, data):
    return {robot: train(vlactl, data[robot], 25) for robot in ROBOTS}


def ask(vlactl, job, request, *flags):
    with vlactl.serve(job, *flags) as served:
        client = WebsocketClientPolicy(served["url"])
        return client.infer(request)["actions"], client.get_server_metadata()


@pytest.mark.parametrize(("robot", "steps"), [("libero", 25), ("droid", 10), ("aloha", 25)])
def test_a_client_gets_the_actions_of_the_plain_observation(vlactl, jobs, robot, steps):
    sensed = sense(robot, 100)
    expected, _ = ask(vlactl, jobs[robot], sensed | {"prompt": TASK})
    # A client's own instruction comes first.
    flags = ["--preset", robot, "--prompt", TASK if robot == "aloha" else "towel"]
    actions, metadata = ask(vlactl, jobs[robot], as_its_client_sends(robot, sensed), *flags)
    assert actions.shape == (steps, ROBOTS[robot][3])
    assert metadata["action_horizon"] == steps
    np.testing.assert_array_equal(actions, expected[:steps])


def test_only_black_bars_are_cut_off(vlactl, jobs):
    request = as_its_client_sends("aloha", sense("aloha", 100))
    request["images"]["cam_high"][:, 0] = 255
    request["images"]["cam_left_wrist"][:, -1] = 255
    top = "observation.images.top=images/cam_high"
    expected, _ = ask(vlactl, jobs["aloha"], request, "--prompt", TASK, "--map", top)
    with vlactl.serve(jobs["aloha"], "--preset", "aloha", "--prompt", TASK) as served:
        broker = ActionChunkBroker(WebsocketClientPolicy(served["url"]), action_horizon=25)
        actions = [broker.infer(request)["actions"] for _ in range(26)]
    np.testing.assert_array_equal(actions[:25], expected)


def test_a_policy_that_does_not_suit_the_client_is_refused(vlactl, jobs, data):
    serve = ["serve", "--port", "0", "--preset"]
    assert "have 7 numbers, but the policy's have 14" in vlactl.refusal(
        *serve, "libero", jobs["aloha"]
    )
    assert "give one with --prompt" in vlactl.refusal(*serve, "aloha", jobs["aloha"])
    short = train(vlactl, data["droid"], 4)
    assert "n_action_steps of at least 10" in vlactl.refusal(*serve, "droid", short)

    front = "observation.images.front"
    cameras = f"data.datasets.0.cameras=[{{name: {front}, from: [observation.images.image]}}]"
    renamed = train(vlactl, data["libero"], 4, cameras)
    assert f"--map {front}=KEY, with one of observation/image" in vlactl.refusal(
        *serve, "libero", renamed
    )
    flags = ["--preset", "libero", "--map", f"{front}=observation/image"]
    request = as_its_client_sends("libero", sense("libero", 0))
    assert ask(vlactl, renamed, request, *flags)[0].shape == (4, 7)
