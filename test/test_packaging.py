"""What pip installs, and what setup.py and package.xml ask for."""

import ast
import shutil
import subprocess
import sys
import zipfile
from email import message_from_bytes
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from support.shared import ROOT

PACKAGES = {"wat3r_core": "wat3r_core", "wat3r_ros": "wat3r_ros", "training": "wat3r_training"}
DISTRIBUTIONS = {"cv2": "opencv-python-headless", "PIL": "pillow", "yaml": "PyYAML"}
NOT_SOURCE = (".*", "__pycache__", "*.egg-info", "build", "dist", "install", "log", "runs", "test")
DESKTOP = {"platform_machine": "x86_64", "platform_release": "6.8.0-51-generic", "extra": ""}
JETSON = {"platform_machine": "aarch64", "platform_release": "5.15.148-tegra", "extra": ""}
RASPBERRY_PI = {"platform_machine": "aarch64", "platform_release": "6.6.31+rpt", "extra": ""}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that a file which either one lacks shows."""
    folder = tmp_path_factory.mktemp("packaging")
    shutil.copytree(ROOT, folder / "checkout", ignore=shutil.ignore_patterns(*NOT_SOURCE))

    def build(kind, source):
        code = f"from setuptools import build_meta; build_meta.build_{kind}({str(folder)!r})"
        subprocess.run([sys.executable, "-c", code], cwd=source, check=True)

    build("sdist", folder / "checkout")
    (archive,) = folder.glob("*.tar.gz")
    subprocess.run(["tar", "xf", archive], cwd=folder, check=True)
    build("wheel", folder / archive.name.removesuffix(".tar.gz"))
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as contents:
        yield contents


@pytest.fixture(scope="module")
def metadata(wheel):
    (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    return message_from_bytes(wheel.read(name))


def required(metadata, platform):
    requirements = map(Requirement, metadata.get_all("Requires-Dist"))
    return {
        r.name: r.specifier for r in requirements if not r.marker or r.marker.evaluate(platform)
    }


def imported_by(*folders):
    """The top-level modules imported anywhere, less the standard library."""
    names = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def distributions(modules):
    return {DISTRIBUTIONS.get(name, name) for name in modules - set(PACKAGES.values())}


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    expected = {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in PACKAGES.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert "wat3r_core/models/weights/compact.safetensors" in expected
    assert expected - set(wheel.namelist()) == set()


def test_pip_is_asked_for_exactly_what_the_code_imports(metadata):
    assert required(metadata, DESKTOP).keys() == distributions(
        imported_by("wat3r_core", "training")
    )


def test_package_xml_names_every_ros_import(metadata):
    manifest = ElementTree.parse(ROOT / "package.xml")
    from_ros = (
        distributions(imported_by("wat3r_ros", "launch")) - required(metadata, DESKTOP).keys()
    )
    assert from_ros <= {key.text for key in manifest.iter("exec_depend")}
    assert manifest.findtext("version") == metadata["Version"]


def test_a_jetson_keeps_its_torch_and_opencv_and_the_numpy_that_they_need(metadata):
    desktop, jetson = required(metadata, DESKTOP), required(metadata, JETSON)
    assert desktop.keys() - jetson.keys() == {"torch", "opencv-python-headless"}
    assert "2.0" in desktop["numpy"] and "2.0" not in jetson["numpy"]
    assert required(metadata, RASPBERRY_PI) == desktop


def test_imports_go_one_way():
    assert not imported_by("wat3r_core") & {"wat3r_ros", "wat3r_training"}
    assert "wat3r_ros" not in imported_by("training")
    assert "wat3r_training" not in imported_by("wat3r_ros")
