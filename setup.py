from pathlib import Path

from setuptools import find_packages, setup

NAME = "wat3r_ros"

setup(
    name=NAME,
    version="0.1.0",
    description="Poses, depth and a map from one underwater camera",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[*find_packages(include=["wat3r_core*", "wat3r_ros*"]), "wat3r_training"],
    package_dir={"wat3r_training": "training"},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}/config", [str(path) for path in Path("config").iterdir()]),
    ],
    entry_points={
        "console_scripts": [
            "wat3r = wat3r_core.cli.app:main",
            "wat3r-train = wat3r_training.cli:main",
        ]
    },
)
