from benchmarks.records import Score
from benchmarks.scenes import VISIBILITIES_M
from benchmarks.verdicts import least_visibility_m

HOLDS, SPARSE, BENT = (Score(60, n, ate, 0, None) for n, ate in [(60, 0), (40, 0), (60, 0.02)])


def test_a_sweep_ends_at_its_first_failure():
    assert least_visibility_m([HOLDS, HOLDS, SPARSE, HOLDS]) == VISIBILITIES_M[1]
    assert least_visibility_m([HOLDS, BENT]) == VISIBILITIES_M[0]
    assert least_visibility_m([SPARSE, HOLDS]) is None
