from benchmarks.endurance import endurance


def test_the_plain_is_tracked_from_end_to_end():
    measured = {check.figure: check.measured for check in endurance(0, frames=100)}
    assert measured["Frames in one segment"] == "100.0%"
    assert int(measured["Keyframes"]) > 4
