import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.scenes import random_poses

from wat3r_core.geometry import invert, scaled
from wat3r_core.navigation import constraints
from wat3r_core.navigation.solver import Kernel, States, solve
from wat3r_core.navigation.stations import Chain, Link, Part, Station

pytestmark = pytest.mark.parametrize("seed", range(5))


def ring(random, count=30):
    """Stations along a random walk, and true links from each to the next and back to the first."""
    part, pose = Part(0), np.eye(4)
    for index in range(count):
        pose = pose @ random_poses(random, turn=0.3, move=0.5)
        part.stations.append(Station(index, None, None, part, pose, random.uniform(1, 3)))
    pairs = zip(part.stations, np.roll(part.stations, -1), strict=True)
    return part.stations, [true_link(a, b) for a, b in pairs]


def true_link(a, b):
    a_from_b = scaled(invert(a.map_from_camera) @ b.map_from_camera, 1 / a.depth)
    return Link(a, b, a_from_b, b.depth / a.depth, (0.001, 0.001, 0.003))


def test_links_restore_poses_and_scales(seed):
    random = np.random.default_rng(seed)
    stations, links = ring(random)
    truth = Chain.of(stations)
    start = States(
        truth.map_from_camera @ random_poses(random, 30, turn=0.1, move=0.2),
        truth.log_depths + random.normal(0, 0.2, 30),
    )
    places = {station: place for place, station in enumerate(stations)}
    found = [constraints.links(links, places, Kernel.NONE), constraints.origin(truth, metric=False)]
    start.map_from_camera[0], start.log_depths[0] = truth.map_from_camera[0], truth.log_depths[0]
    solution = solve(start, 30, found, {}, {}, 30)
    assert_allclose(solution.states.map_from_camera, truth.map_from_camera, atol=2e-3)
    assert_allclose(solution.states.log_depths, truth.log_depths, atol=1e-3)
    assert 0.001 < solution.scale_sigma < 0.004


def test_a_links_correction_takes_its_end_to_where_it_belongs(seed):
    random = np.random.default_rng(seed)
    (a, b), (link, _) = ring(random, 2)
    truth, depth = b.map_from_camera, b.depth
    b.map_from_camera, b.depth = random_poses(random), 7.0
    assert_allclose(link.correction.apply(b.map_from_camera), truth, atol=1e-9)
    assert link.correction.scale * b.depth == pytest.approx(depth)
    assert link.a is a


def test_a_graph_that_determines_nothing_is_left_as_it_is(seed):
    stations, links = ring(np.random.default_rng(seed), 4)
    chain = Chain.of(stations)
    found = [constraints.links(links[:1], {s: i for i, s in enumerate(stations)}, Kernel.NONE)]
    solution = solve(States(chain.map_from_camera, chain.log_depths), 4, found, {}, {}, 5)
    assert solution.scale_sigma is None
    assert_allclose(solution.states.map_from_camera, chain.map_from_camera)
