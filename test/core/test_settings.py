import pytest
from support.shared import ROOT

from wat3r_core.errors import InputError
from wat3r_core.settings import DECLARATIONS, Settings, parse_assignments, read_settings_file


def from_file(tmp_path, content):
    path = tmp_path / "settings.yaml"
    path.write_bytes(content.encode())
    return Settings().updated(read_settings_file(path))


def test_text_takes_the_declared_type():
    words = ["window = 12", "publish_tf=False", "keyframe_interval=1", "model=007", "out=a=b"]
    assert Settings().updated(parse_assignments(words)) == Settings(
        window=12, publish_tf=False, keyframe_interval=1.0, model="007", out="a=b"
    )


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("windw=8", "Did you mean 'window'"),
        ("window", "KEY=VALUE"),
        ("window=8.5", "whole number"),
        ("window=2", "4 to 32"),
        ("keyframe_interval=nan", "keyframe_interval"),
        ("keyframe_interval=0,5", "a number"),
        ("base_frame=", "must be a name"),
        ("publish_tf=maybe", "true or false"),
    ],
)
def test_bad_assignments_are_named(assignment, message):
    with pytest.raises(InputError, match=message):
        Settings().updated(parse_assignments([assignment]))


@pytest.mark.parametrize(
    "content",
    [
        "image_size: 320\nout: 2027-13-45\n",
        "\ufeffimage_size: 0320\r\nout: '2027-13-45'  # today\r\n",
        "/**:\n  ros__parameters:\n    image_size: 3.2e2\n    out: 2027-13-45\n",
    ],
)
def test_files_as_people_write_them(tmp_path, content):
    assert from_file(tmp_path, content) == Settings(image_size=320, out="2027-13-45")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("window: 8\nwindow: 12\n", "more than once"),
        ("- window\n", "key: value"),
        ("window: [8]\n", "a list or mapping"),
        ('calibration: "\\ud800"\n', "'calibration' cannot hold the character"),
        ('mask: "a\\0"\n', "'mask' cannot hold the character"),
        ("[" * 5000, "settings.yaml"),
        ("#" * 2_000_000, "over 1 MiB"),
    ],
    ids=range(7),
)
def test_bad_files_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, content)


def test_the_reference_page_is_the_declarations():
    def row(declared):
        default = str(declared.default).lower()
        limits = "{:,} to {:,}".format(*declared.limits) if declared.limits else ""
        cells = (
            f"`{declared.name}`",
            default and f"`{default}`",
            declared.unit,
            limits,
            declared.help,
        )
        return f"| {' | '.join(cells)} |"

    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8").splitlines()
    expected = [row(declared) for declared in DECLARATIONS]
    assert [line for line in page if line.startswith("| `")] == expected, "\n".join(expected)


def test_a_bare_off_and_a_list_in_a_file(tmp_path):
    settings = from_file(tmp_path, "dvl_topic: off\nimu_mount: [0, 0, 0.1, 180, 0, 0]\n")
    assert (settings.topic("dvl"), settings.mount("imu")) == ("off", (0, 0, 0.1, 180, 0, 0))
    assert Settings(dvl_topic=False) == Settings(dvl_topic="off")
