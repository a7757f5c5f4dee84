"""An inspection as a page for the terminal."""

import os
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.text import Text

from wat3r_core.cli.console import printable
from wat3r_core.inspection.report import Contents, Footage, Lens, Mount, Report, TopicEntry
from wat3r_core.inspection.wording import counted, duration, rate, size

_WIDTHS = (60, 100)
_LABEL_WIDTH = 12
_MAX_NAMED_PARTS = 4
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(ms|s|min|h|Hz|m|px|deg|kPa)\b)")
_STAMPS = {
    "header": "From the headers",
    "record": "The record time, since the headers are unsound",
    "video": "Seconds into the video",
    "index": "Each image's index in name order, as seconds",
}

# A label and its text, which is wrapped. With no label, the text is a line as it stands.
Row = tuple[str | None, str]


def page(report: Report, arguments: Sequence[str], width: int) -> Iterator[Text]:
    """Its lines. `arguments` name the input, for the command that is suggested."""
    assert report.recording
    width = min(max(width, _WIDTHS[0]), _WIDTHS[1])
    sections = {
        "Recording": _recording(report.recording),
        "Topics": _topics(report.recording.topics, width),
        "Camera": _camera(report),
        "Calibration": _calibration(report),
        "Sensors": _sensors(report),
        "Problems": _problems(report, width),
        "Checked": _paragraph(" ".join(report.checked), width),
        "Next": _next(report, arguments),
    }
    filled = [(title, rows) for title, each in sections.items() if (rows := list(each))]
    for index, (title, rows) in enumerate(filled):
        if index:
            yield Text()
        yield Text(
            title, style="bold yellow" if title == "Problems" and report.problems else "bold"
        )
        for label, text in rows:
            yield from map(Text, _lines(label, _one_line(text), width))


def _lines(label: str | None, text: str, width: int) -> list[str]:
    if label is None:
        return [f"  {text}"]
    return _wrapped(text, width, f"  {label:<{_LABEL_WIDTH}} ")


def _wrapped(text: str, width: int, lead: str = "") -> list[str]:
    """Names and flags stay whole, to be copied, and a unit stays with its number."""
    lines = textwrap.wrap(
        _BEFORE_UNIT.sub("\0", text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def _paragraph(text: str, width: int, lead: str = "") -> list[Row]:
    return [(None, line) for line in _wrapped(_one_line(text), width - 2, lead)]


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _recording(contents: Contents) -> Iterator[Row]:
    yield "Name", contents.name
    yield "Format", contents.container
    if len(contents.parts) > 1:
        names = [Path(part).name for part in contents.parts]
        named = f"{names[0]} to {names[-1]}" if len(names) > _MAX_NAMED_PARTS else ", ".join(names)
        yield "Parts", f"{len(names)}: {named}"
    figures = [size(contents.size_bytes)]
    if contents.duration_s is not None:
        figures.append(duration(contents.duration_s))
    if contents.messages is not None:
        topics = counted(len(contents.topics), "topic")
        figures.append(f"{counted(contents.messages, 'message')} on {topics}")
    yield "Size", ", ".join(figures)


def _topics(topics: Sequence[TopicEntry], width: int) -> Iterator[Row]:
    """A name that is too long for its column has a line to itself."""
    if not topics:
        return
    table = [("Name", "Type", "Count", "Rate")] + [
        (
            _one_line(topic.name),
            _one_line(topic.type.rpartition("/")[2]),
            f"{topic.count:,}",
            rate(topic.rate_hz) if topic.rate_hz else "",
        )
        for topic in topics
    ]
    names, kinds, counts, rates = (max(map(len, column)) for column in zip(*table, strict=True))
    names = max(min(names, width - kinds - counts - rates - 8), len("Name"))
    for name, kind, count, hertz in table:
        if len(name) > names:
            yield None, name
            name = ""
        yield (
            None,
            f"{name:<{names}}  {kind:<{kinds}}  {count:>{counts}}  {hertz:>{rates}}".rstrip(),
        )


def _camera(report: Report) -> Iterator[Row]:
    for camera in report.cameras:
        if camera.used:
            yield "Topic", camera.topic
            yield "Why", camera.reason
    yield from _footage(report.footage, has_sensors=bool(report.sensors))
    for camera in report.cameras:
        if not camera.used:
            yield "Not used", camera.topic
            yield "", camera.reason


def _footage(footage: Footage, has_sensors: bool) -> Iterator[Row]:
    if footage.width:
        frames = "Frames" if footage.frames is None else counted(footage.frames, "frame")
        speed = f" at {rate(footage.rate_hz)}" if footage.rate_hz else ""
        yield "Images", f"{frames} of {footage.width}x{footage.height}{speed}"
    if footage.encoding:
        yield "Encoding", footage.encoding
    if footage.stamps:
        lag = ""
        if footage.stamps == "header" and footage.latency_s is not None:
            side = "before" if footage.latency_s >= 0 else "after"
            lag = f", {duration(abs(footage.latency_s))} {side} the record time"
        yield "Stamps", _STAMPS[footage.stamps] + lag
    if footage.frame_id is not None:
        yield "Frame", footage.frame_id or "None is named"
    if footage.camera_mount or (has_sensors and footage.stamps):
        yield "Mount", _mount(footage.camera_mount)
    if footage.masked_share is not None:
        yield "Unused", f"{footage.masked_share:.0%} of the rectified image is masked or border"


def _calibration(report: Report) -> Iterator[Row]:
    lens, footage = report.calibration, report.footage
    if lens:
        yield "Source", lens.source
        yield "Why", report.calibration_reason or ""
        yield from _lens(lens)
    elif report.calibration_reason and footage.rectified_width:
        yield "Source", report.calibration_reason
    if footage.rectified_width:
        tracked = f"{footage.rectified_width}x{footage.rectified_height}"
        if lens:
            view = _view(lens.rectified_field_of_view_deg)
            yield "Rectified", f"{tracked}, focal length {lens.rectified_focal_px:.2f}, {view}"
        else:
            yield "Tracked at", tracked


def _lens(lens: Lens) -> Iterator[Row]:
    yield "Pinhole", f"fx {lens.fx:.2f}  fy {lens.fy:.2f}  cx {lens.cx:.2f}  cy {lens.cy:.2f}"
    terms = _numbers(lens.coefficients, ".4g") if any(lens.coefficients) else "no distortion"
    yield "Lens", f"{lens.model}: {terms}"
    port = f"Refractive index {lens.port_index:g}" if lens.port_index else "None is declared"
    yield "Flat port", port
    if lens.field_of_view_deg:
        yield "View", _view(lens.field_of_view_deg)


def _view(view_deg: tuple[float, float]) -> str:
    return "{:.1f} x {:.1f} deg".format(*view_deg)


def _sensors(report: Report) -> Iterator[Row]:
    for sensor in sorted(report.sensors, key=lambda sensor: not sensor.used):
        yield sensor.kind, sensor.topic
        yield "", f"{'Used' if sensor.used else 'Not used'}. {sensor.reason}"
        if sensor.mount:
            yield "", _mount(sensor.mount)
    if report.scale_reason:
        yield "Metric", f"{'Possible' if report.can_be_metric else 'No'}. {report.scale_reason}"


def _mount(mount: Mount | None) -> str:
    if mount is None:
        return "Unknown"
    xyz = _numbers((round(metres, 3) + 0.0 for metres in mount.xyz_m), "g")
    rpy = _numbers((round(degrees, 1) + 0.0 for degrees in mount.rpy_deg), "g")
    return f"xyz {xyz} m, rpy {rpy} deg, from {'TF' if mount.source == 'tf' else mount.source}"


def _numbers(values: Iterable[float], form: str) -> str:
    return " ".join(format(value, form) for value in values)


def _problems(report: Report, width: int) -> Iterator[Row]:
    if not (report.problems or report.error):
        yield None, "None found."
    told: dict[str, int] = {}
    for number, problem in enumerate(report.problems, 1):
        lead = f"{number}. "
        yield from _paragraph(problem.message, width, lead)
        if problem.fix:
            first = told.setdefault(problem.fix, number)
            fix = problem.fix if first == number else f"As for {first}."
            yield from _paragraph(f"Fix: {fix}", width, " " * len(lead))


def _next(report: Report, arguments: Sequence[str]) -> Iterator[Row]:
    if not report.error:
        yield None, _command("reconstruct", *arguments, "--out", "run")
    elif "--image-topic" not in arguments and not any(each.used for each in report.cameras):
        for camera in report.cameras:
            if camera.is_camera:
                yield None, _command("inspect", *arguments, "--image-topic", camera.topic)


def _command(*words: str) -> str:
    return " ".join(["wat3r", *map(_quoted, words)])


def _quoted(word: str) -> str:
    """What cannot be shown as it is goes byte by byte, in the shell's $'...'."""
    if _one_line(word) == word:
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
