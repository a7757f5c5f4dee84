from wat3r_core.inspection.wording import duration, rate, size


def test_figures_round_into_the_next_unit():
    seconds = (0.0304, 0.9999, 59.99, 3599.9, 1.7e9)
    assert [*map(duration, seconds)] == [
        "30 ms",
        "1.0 s",
        "1 min 00 s",
        "1 h 00 min",
        "19,676 days",
    ]
    assert [*map(size, (1, 999, 999_999, 4_210_000_000))] == [
        "1 byte",
        "999 bytes",
        "1 MB",
        "4.21 GB",
    ]
    assert [*map(rate, (0.2, 29.97, 1000.4))] == ["0.2 Hz", "30 Hz", "1,000 Hz"]
