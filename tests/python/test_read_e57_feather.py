"""E57 and Feather files, written by the libraries that maintain those formats."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read_points

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("error")

POINTS = np.array([[1.5, -2.25, 0.5, 7], [30, 4.5, -1.75, 0], [0.25, 8, 3, 255]])
E57_NAMES = ("cartesianX", "cartesianY", "cartesianZ", "intensity")


def write_e57(path, *scans):
    """Each scan is its points, its further fields and its pose."""
    with pytest.importorskip("pye57").E57(str(path), "w") as file:
        for points, fields, pose in scans:
            columns = dict(zip(E57_NAMES, points.T.copy(), strict=False))
            file.write_scan_raw(columns | fields, **pose)
    return path


def test_e57_scans_are_joined_in_one_frame(tmp_path):
    # This quaternion turns x to y, y to z and z to x.
    pose = {"rotation": np.full(4, 0.5), "translation": np.array([500000.25, 5400000.2, 10])}
    invalid = {"cartesianInvalidState": np.int8([0, 2, 0])}
    path = write_e57(tmp_path / "a.e57", (POINTS, {}, {}), (POINTS, invalid, pose))
    moved = POINTS[[0, 2]][:, [2, 0, 1, 3]] + [*pose["translation"], 0]
    assert_array_equal(read_points(path), np.vstack([POINTS, moved]), strict=True)


def test_e57_equals_pye57_on_a_scan_of_several_batches(tmp_path):
    rng = np.random.default_rng(0)
    turn = rng.normal(size=4)
    pose = {"rotation": turn / np.linalg.norm(turn), "translation": rng.normal(size=3)}
    path = write_e57(tmp_path / "a.e57", (rng.normal(size=(70_000, 3)), {}, pose))
    with sys.modules["pye57"].E57(str(path)) as file:
        scan = file.read_scan(0, ignore_missing_fields=True)
    assert_allclose(read_points(path).T, [scan[name] for name in E57_NAMES[:3]], atol=1e-12)


def test_e57_in_spherical_coordinates(tmp_path):
    pye57 = pytest.importorskip("pye57")
    nodes, path = pye57.libe57, tmp_path / "a.e57"
    fields = {
        "sphericalRange": np.array([2.0, 4.0]),
        "sphericalAzimuth": np.array([np.pi / 2, np.pi]),
        "sphericalElevation": np.array([0, np.pi / 6]),
    }
    with pye57.E57(str(path), "w") as file:
        image, buffers = file.image_file, nodes.VectorSourceDestBuffer()
        prototype, scan = nodes.StructureNode(image), nodes.StructureNode(image)
        for name, values in fields.items():
            prototype.set(name, nodes.FloatNode(image, 0.0))
            buffers.append(nodes.SourceDestBuffer(image, name, values, 2, True, True))
        points = nodes.CompressedVectorNode(image, prototype, nodes.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        writer = points.writer(buffers)
        writer.write(2)
        writer.close()
    assert_allclose(read_points(path), [[0, 2, 0], [-(12**0.5), 0, 2]], atol=1e-12)


def test_e57_scans_with_different_fields(tmp_path):
    path = write_e57(tmp_path / "a.e57", (POINTS, {}, {}), (POINTS[:, :3], {}, {}))
    assert_array_equal(read_points(path)[:, 3], [*POINTS[:, 3], *[np.nan] * 3])
    assert_array_equal(read_points(path, fields=["z"])[:, 0], np.tile(POINTS[:, 2], 2))


def write_scans(path, *scans, crs=""):
    """Each scan has its fields, and may have `limits` for some and a `turn` as a quaternion."""
    pye57 = pytest.importorskip("pye57")
    nodes = pye57.libe57

    def structure(entries):
        node = nodes.StructureNode(image)
        for name, value in entries.items():
            node.set(name, nodes.FloatNode(image, value) if isinstance(value, float) else value)
        return node

    image = nodes.ImageFile(str(path), "w")
    image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
    image.root().set("coordinateMetadata", nodes.StringNode(image, crs))
    image.root().set("data3D", listed := nodes.VectorNode(image, True))
    for scan in scans:
        limits, turn = scan.pop("limits", {}), scan.pop("turn", (1, 0, 0, 0))
        count = len(next(iter(scan.values())))
        scan = {f"cartesian{axis}": np.full(count, 0.5) for axis in "XYZ"} | scan
        types = {
            name: 0.0
            if v.dtype.kind == "f"
            else nodes.IntegerNode(image, 0, 0, np.iinfo(v.dtype).max)
            for name, v in scan.items()
        }
        points = nodes.CompressedVectorNode(image, structure(types), nodes.VectorNode(image, True))
        rotation = structure(dict(zip("wxyz", map(float, turn), strict=True)))
        entries = {"points": points, "pose": structure({"rotation": rotation})}
        for group, names in (("intensity", [""]), ("color", ["Red", "Green", "Blue"])):
            if group in limits:
                ends = {"Minimum": limits[group][0], "Maximum": limits[group][1]}
                stated = {group + n + end: float(ends[end]) for n in names for end in ends}
                entries[f"{group}Limits"] = structure(stated)
        listed.append(structure(entries))
        arrays = [v.astype("d" if v.dtype.kind == "f" else "q") for v in scan.values()]
        buffers = nodes.VectorSourceDestBuffer()
        for name, values in zip(scan, arrays, strict=True):
            buffers.append(nodes.SourceDestBuffer(image, name, values, count, True, True))
        writer = points.writer(buffers)
        writer.write(count)
        writer.close()
    image.close()
    return path


def test_e57_turns_normals_and_keeps_64_bits_and_the_coordinate_system(tmp_path):
    scan = {f"nor:normal{a}": np.float64([v]) for a, v in zip("XYZ", (0.6, 0.8, 0), strict=True)}
    scan |= {"timeStamp": np.int64([2**60 + 1]), "turn": (0.5, 0.5, 0.5, 0.5)}
    path = write_scans(tmp_path / "a.e57", scan, {"rowIndex": np.uint8([3])}, crs="EPSG:2056")
    cloud = lw.read_cloud(path)
    assert_allclose(cloud.points([f"nor:normal{a}" for a in "XYZ"])[0], [0, 0.6, 0.8])
    assert read_points(path, fields=["nor:normalZ"])[0] == 0.8
    assert int(cloud["timeStamp"][0]) == 2**60 + 1 and cloud.crs == "EPSG:2056"
    assert cloud.missing("timeStamp").tolist() == (~cloud.missing("rowIndex")).tolist() == [0, 1]


def test_e57_scans_get_one_scale_and_lose_their_invalid_values(tmp_path):
    colours = [f"color{name}" for name in ("Red", "Green", "Blue")]
    first = dict.fromkeys(colours, np.uint8([51, 9])) | {"intensity": np.float64([0.25, 0.9])}
    first |= dict.fromkeys(["isColorInvalid", "isIntensityInvalid"], np.uint8([0, 1]))
    second = dict.fromkeys(colours, np.uint16([13107])) | {"intensity": np.float64([-500])}
    first["limits"] = {"intensity": (0, 1), "color": (0, 255)}
    second["limits"] = {"intensity": (-1000, 1000), "color": (0, 65535)}
    cloud = lw.read_cloud(write_scans(tmp_path / "a.e57", first, second))
    assert list(cloud) == [*"xyz", *colours, "intensity"]
    wanted = [[13107, -500], [np.nan] * 2, [13107, -500]]
    assert_array_equal(cloud.points(["colorRed", "intensity"]), wanted)
    lw.write_points(tmp_path / "a.ply", cloud)
    assert lw.read_cloud(tmp_path / "a.ply")["red"].tolist() == [51, 0, 51]


def write_feather(path, **columns):
    """The columns and types are those of an Argoverse 2 sweep."""
    pyarrow = pytest.importorskip("pyarrow")
    sweep = dict(zip("xyz", POINTS.T.astype("f2"), strict=False))
    sweep |= {"intensity": POINTS[:, 3].astype("u1"), "offset_ns": np.int32([1, 2, 10**8 + 1])}
    table = pyarrow.table(sweep | columns)
    options = pyarrow.ipc.IpcWriteOptions(compression="lz4")
    with pyarrow.ipc.new_file(path, table.schema, options=options) as file:
        file.write_table(table, max_chunksize=2)
    return path


def test_feather(tmp_path):
    path = write_feather(tmp_path / "a.feather", label=["a", "b", "c"], gaps=[1, None, 3])
    assert_array_equal(read_points(path), POINTS.astype("f4"), strict=True)
    assert read_points(path, fields=["offset_ns", "X", 0])[2].tolist() == [10**8 + 1, 0.25, 0.25]
    assert_array_equal(read_points(path, fields=["gaps"]), [[1], [np.nan], [3]])
    with pytest.raises(ValueError, match="field 'label' is 'string'"):
        read_points(path, fields=["label"])


@pytest.mark.parametrize("suffix", ["e57", "feather"])
def test_truncated_or_over_the_limit(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    data = (
        write_e57(path, (POINTS, {}, {})) if suffix == "e57" else write_feather(path)
    ).read_bytes()
    with pytest.raises(ValueError, match="over the limit of 20"):
        lw.read_points(path, max_expanded_bytes=20)
    for size in range(0, len(data), 301):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=rf"a\.{suffix}: .*(truncated|not an E57)"):
            read_points(path)


@pytest.mark.parametrize(("extra", "module"), [("e57", "pye57"), ("feather", "pyarrow")])
def test_a_missing_library_names_its_extra(tmp_path, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"a.{extra}").touch()
    with pytest.raises(ImportError, match=rf"pip install 'lanewise\[{extra}\]'"):
        read_points(tmp_path / f"a.{extra}")
