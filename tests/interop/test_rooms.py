"""Our rooms against Python's json and pickle, shapely and trimesh."""

import itertools
import json
import pickle
import subprocess

import numpy as np
import pytest
import shapely
import trimesh
from conftest import BUILD
from scipy.spatial.transform import Rotation

pytestmark = pytest.mark.quick
PITCH = 0.05
STEM = "model_info_3dfuture_assets"
FLOORS = {
    "rectangle": [(-1.55, -1.2), (1.55, -1.2), (1.55, 1.2), (-1.55, 1.2)],
    "L": [(-1.5, 1.23), (0.2, 1.23), (0.2, 0.1), (1.5, 0.1), (1.5, -1.23), (-1.5, -1.23)],
    "U": [(-2, -1), (2, -1), (2, 1), (0.2, 1), (0.2, 0), (-0.2, 0), (-0.2, 1), (-2, 1)],
    "oblique": [(-1.6, -1.3), (1.1, -0.9), (1.6, 1.3), (0.1, 0.4), (-1.2, 1.1)],
}
HEIGHT = 1.6


def probe(**request):
    command = [BUILD / "bin/vla-rooms-probe"]
    text = json.dumps(request, default=str)
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def draw_scene(rng, floor, sizes):
    objects = []
    for jid in rng.choice(list(sizes), 4):
        degrees = rng.uniform(0, 360) if rng.random() < 0.7 else 90 * rng.integers(4)
        rot = Rotation.from_euler("y", degrees, degrees=True).as_quat().round(5)
        pos = np.round([rng.uniform(-1.6, 1.6), rng.choice([0, 0, 0.3, 1.2]), rng.normal() / 2], 2)
        place = {"size": sizes[jid], "pos": pos.tolist(), "rot": rot.tolist()}
        objects.append({"desc": "thing", **place, "jid": str(jid)})
    return {
        "room_type": "bedroom",
        "bounds_top": [[float(x), HEIGHT, float(z)] for x, z in floor],
        "bounds_bottom": [[float(x), 0.0, float(z)] for x, z in floor],
        "objects": objects,
    }


def box_of(item):
    corners = np.array([[1, 0, 1], [-1, 0, 1], [-1, 0, -1], [1, 0, -1]]) * item["size"] / 2
    placed = Rotation.from_quat(item["rot"]).apply(corners) + item["pos"]
    return shapely.Polygon(placed[:, [0, 2]]), item["pos"][1], item["pos"][1] + item["size"][1]


def shared_volume(a, b):
    return a[0].intersection(b[0]).area * max(0, min(a[2], b[2]) - max(a[1], b[1]))


def violations(scene, floor, outside=lambda item, box: box, shared=lambda a, b, box: box):
    """As the probe's. The functions replace a positive volume of boxes."""
    room = shapely.Polygon(floor), 0, HEIGHT
    rows = np.zeros((len(scene["objects"]), 2))
    for i, item in enumerate(scene["objects"]):
        if (volume := np.prod(item["size"]) - shared_volume(box_of(item), room)) >= 1e-7:
            rows[i, 0] = outside(item, volume)
        for other in scene["objects"][:i]:
            if (volume := shared_volume(box_of(item), box_of(other))) >= 1e-7:
                rows[i, 1] += shared(item, other, volume)
    return [*rows.sum(axis=0), *rows[-1]]


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    """A folder of them, and their sizes."""
    move = trimesh.transformations.translation_matrix
    table = trimesh.Scene()
    table.graph.update("frame", matrix=move([0.013, 0.251, 0]) @ np.diag([1.1, 1, 0.9, 1]))
    top = trimesh.creation.box([0.83, 0.06, 0.61])
    table.add_geometry(top, parent_node_name="frame", transform=move([0, 0.28, 0]))
    leg = trimesh.creation.box([0.07, 0.5, 0.07])
    for x, z in itertools.product([-0.33, 0.33], [-0.22, 0.22]):
        turn = trimesh.transformations.rotation_matrix(x + z, [0, 1, 0])
        table.add_geometry(leg, parent_node_name="frame", transform=move([x, 0, z]) @ turn)
    bin_ = trimesh.creation.box([0.52, 0.43, 0.38])
    bin_.update_faces(bin_.face_normals[:, 1] < 0.5)
    shapes = {
        "table": table,
        "bin": bin_,
        "crate": trimesh.creation.box([0.71, 0.42, 0.33]),
        "ring": trimesh.creation.torus(0.27, 0.12, major_sections=12, minor_sections=8),
    }
    folder = tmp_path_factory.mktemp("meshes")
    for jid, shape in shapes.items():
        (folder / jid).mkdir()
        shape.export(folder / jid / "raw_model.glb")
    return folder, {jid: shape.extents.round(2).tolist() for jid, shape in shapes.items()}


def voxels_of(path, rot):
    mesh = trimesh.load(path).to_geometry()
    mesh.apply_transform(trimesh.transformations.quaternion_matrix(np.roll(rot, 1)))
    return mesh.voxelized(PITCH).fill().matrix


def room_mesh(floor):
    pieces = shapely.constrained_delaunay_triangles(shapely.Polygon(floor)).geoms
    triangles = [
        [(x, y, z) for x, z in piece.exterior.coords[:3]] for piece in pieces for y in (0, HEIGHT)
    ]
    for (x, z), (u, v) in itertools.pairwise([*floor, floor[0]]):
        triangles.append([(x, 0, z), (u, 0, v), (x, HEIGHT, z)])
        triangles.append([(u, 0, v), (u, HEIGHT, v), (x, HEIGHT, z)])
    return trimesh.Trimesh(**trimesh.triangles.to_kwargs(np.array(triangles)))


@pytest.mark.parametrize("indent", [0, 2])
def test_json_is_pythons(indent):
    rng = np.random.default_rng(1)
    any_bits = rng.integers(0, 2**64, 3000, dtype=np.uint64).view(np.float64)
    values = any_bits[np.isfinite(any_bits)].tolist()
    values += (rng.normal(size=3000) * 10.0 ** rng.integers(-7, 19, 3000)).tolist()
    values += rng.normal(size=1000).round(2).tolist() + rng.normal(size=1000).round(5).tolist()
    values += [0.0, -0.0, 1e-4, 1e-5, 1e15, 1e16, 1e22, 5e-324, 2.0**53 + 2, -7, 2**63, True, None]
    values += ["".join(map(chr, range(0x300))), "\u2028\uffff\U0001f6cb", [], {}]
    values.append({"z": [[], {}, [1, 2.0]], "é": {"b": None, "a": "/"}})
    expected = [json.dumps(value, indent=indent or None) for value in values]
    assert probe(values=values, indent=indent) == expected


@pytest.mark.parametrize("floor", FLOORS.values(), ids=FLOORS)
def test_boxes_match_shapely(floor):
    rng = np.random.default_rng(2)
    sizes = {str(i): rng.uniform(0.1, 2, 3).round(2).tolist() for i in range(20)}
    scenes = [draw_scene(rng, floor, sizes) for _ in range(100)]
    expected = np.array([violations(scene, floor) for scene in scenes])
    assert (expected > 0).mean() > 0.5
    np.testing.assert_allclose(probe(scenes=scenes), expected, rtol=0, atol=1e-9)


def test_voxels_match_trimesh(meshes):
    folder, sizes = meshes
    rots = [[0, 0, 0, 1], [0, 0.70711, 0, 0.70711], [0, 0.31, 0, -0.95], [0.2, 0.5, -0.3, 0.8]]
    items = [{"path": folder / jid / "raw_model.glb", "rot": rot} for jid in sizes for rot in rots]
    for item, ours in zip(items, probe(items=items), strict=True):
        theirs = voxels_of(**item)
        cells = np.array([cell == "1" for cell in ours["cells"]]).reshape(ours["shape"])
        assert cells.shape == theirs.shape, item
        # Rounding can decide a tie between two ways to cut a triangle.
        assert (cells != theirs).sum() <= 0.002 * theirs.sum(), item


@pytest.mark.parametrize("name", ["L", "oblique"])
def test_voxel_measures_match_trimesh(meshes, name):
    folder, sizes = meshes
    floor = FLOORS[name]
    prism = room_mesh(floor)
    room = set(map(tuple, np.argwhere(prism.voxelized(PITCH).fill().matrix).tolist()))
    room_shift = np.ceil(prism.extents / PITCH) * [0.5, 0, 0.5]

    def cells(item, shift=0):
        grid = voxels_of(folder / item["jid"] / "raw_model.glb", item["rot"])
        corner = np.floor(np.array(item["pos"]) / PITCH) - np.array(grid.shape) // 2 * [1, 0, 1]
        return set(map(tuple, (np.argwhere(grid) + np.floor(corner + shift).astype(int)).tolist()))

    def outside(item, _):
        return len(cells(item, room_shift) - room) * PITCH**3

    def shared(a, b, _):
        return len(cells(a) & cells(b)) * PITCH**3

    rng = np.random.default_rng(3)
    scenes = [draw_scene(rng, floor, sizes) for _ in range(10)]
    expected = np.array([violations(scene, floor, outside, shared) for scene in scenes])
    assert (expected[:, :2] > 0).sum(axis=0).min() >= 2
    ours = probe(scenes=scenes, meshes=folder)
    np.testing.assert_allclose(ours, expected, rtol=0.01, atol=2.5 * PITCH**3)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_reads_upstreams_pickles(tmp_path, protocol):
    rng = np.random.default_rng(4)
    for folder in "scenes", "splits":
        (tmp_path / folder).mkdir()
    scene = draw_scene(rng, FLOORS["L"], {"a": [1.0, 0.5, 2.0]})
    for name in "abcd":
        (tmp_path / f"scenes/{name}.json").write_text(json.dumps(scene))
    truth = scene["objects"].pop()
    frozen = {"prompt": "bed", "sg_input": json.dumps(scene), "sg_output_add": json.dumps(truth)}
    splits = {"train": ["a.json", "c.json"], "val": [np.str_("d.json")], "test": ["b.json"]}
    instrs = {"b.json": {1234: frozen | {"n_objects_query": np.int64(3), "is_complete": True}}}
    embeds = rng.normal(size=(3, 12)).astype(np.float32)
    scaled = "a-(0.5)-(1.0)-(1.0)"
    pickles = {
        "splits/all_splits.pkl": splits | {"test_instrs": instrs},
        f"{STEM}_embeds.pickle": {
            "jids": ["b", "a", scaled],
            "sizes": np.ones((3, 3)),
            "embeds": embeds,
        },
    }
    for name, value in pickles.items():
        (tmp_path / name).write_bytes(pickle.dumps(value, protocol))
    assets = {jid: {"summary": jid.upper(), "size": [1.004, 1, 1]} for jid in "ab"}
    (tmp_path / f"{STEM}.json").write_text(json.dumps(assets))
    (tmp_path / f"{STEM}_scaled.json").write_text(
        json.dumps({scaled: {"jid": "a", "size": [0.5, 1, 1]}})
    )

    ours = probe(folder=tmp_path, embeddings=True)
    assert ours["splits"] == splits
    assert ours["assets"] == [
        ["a", "A", [1, 1, 1]],
        ["b", "B", [1, 1, 1]],
        [scaled, "A", [0.5, 1, 1]],
    ]
    unit = embeds / np.linalg.norm(embeds, axis=1, keepdims=True)
    np.testing.assert_allclose([ours["embeddings"][desc] for desc in "BA"], unit[:2], atol=1e-6)
    for item in [*scene["objects"], truth]:
        del item["jid"]
    user, answer = ours["frozen"]["b.json"]["1234"]
    assert f"<scenegraph>\n\t{json.dumps(scene)}\n</scenegraph>" in user
    assert answer == json.dumps(truth, sort_keys=True)
