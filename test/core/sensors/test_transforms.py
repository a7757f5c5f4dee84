import numpy as np
import pytest
from support.sensor_messages import link, ns, pose, quaternion

from wat3r_core.geometry import invert
from wat3r_core.sensors.transforms import MAX_HISTORY, TransformTree


def tree_of(*links, static=True):
    tree = TransformTree()
    for each in links:
        tree.add(each, static)
    return tree


@pytest.mark.parametrize("seed", range(5))
def test_any_two_frames_of_a_random_tree(seed):
    rng, root_from, links = np.random.default_rng(seed), [np.eye(4)], []
    for child in range(1, 12):
        parent, step = rng.integers(child), pose(*rng.uniform(-90, 90, 6))
        root_from.append(root_from[parent] @ step)
        links.append(link(f"/f{parent}", f"f{child}", step))
    tree = tree_of(*rng.permutation(links))
    for a, b in rng.integers(12, size=(20, 2)):
        expected = invert(root_from[a]) @ root_from[b]
        np.testing.assert_allclose(tree.lookup(f"f{a}", f"/f{b}", 0), expected, atol=1e-9)
    assert (tree.parent("/f1"), tree.parent("f0")) == ("f0", None)
    assert tree.lookup("f0", "elsewhere", 0) is None


@pytest.mark.parametrize(("seconds", "pitch"), [(-5, 0), (0.25, 10), (1, 40), (1.25, 45), (9, 50)])
def test_a_joint_is_interpolated_in_any_order_and_held_at_its_ends(seconds, pitch):
    joint = [link("a", "b", pose(1, pitch=angle), at) for at, angle in [(1, 40), (1.5, 50), (0, 0)]]
    found = tree_of(*joint, static=False).lookup("a", "b", ns(seconds))
    np.testing.assert_allclose(found, pose(1, pitch=pitch), atol=1e-9)


@pytest.mark.parametrize(("step_s", "count", "oldest"), [(1, 100, 68), (1e-3, MAX_HISTORY + 7, 7)])
def test_history_is_bounded_in_time_and_in_number(step_s, count, oldest):
    tree, moving = TransformTree(), link("a", "b", pose())
    for index in range(count):
        moving.transform.translation.x = index
        tree.add(moving, False, ns(index * step_s))
    assert tree.lookup("a", "b", 0)[0, 3] == oldest


def test_a_stray_future_stamp_or_a_restart_does_not_freeze_a_joint():
    times = [0, 1e6, 1, 2]
    tree = tree_of(*(link("a", "b", pose(at), at) for at in times), static=False)
    assert [tree.lookup("a", "b", ns(at))[0, 3] for at in (1.5, 3)] == [1.5, 2]


def test_cycles_bad_numbers_and_second_parents_are_ignored():
    tree = tree_of(link("a", "b", pose(1)), link("b", "c", pose(1)))
    bad = [link("c", "a", pose()), link("b", "b", pose()), link("", "b", pose())]
    bad.append(link("a", "b", pose(np.nan)))
    for xyzw in ([0, 0, 0, 0], [np.nan, 0, 0, 1], [0, 0, 0, 1e300]):
        bad.append(link("a", "b", pose()))
        bad[-1].transform.rotation = quaternion(xyzw)
    for each in bad:
        tree.add(each, static=True)
    tree.add(link("other_map", "c", pose()), static=False)
    np.testing.assert_array_equal(tree.lookup("a", "c", 0), pose(2))
    assert tree.parent("a") is None


def test_a_body_carries_what_is_fixed_to_it_and_not_the_world():
    tree = tree_of(link("footprint", "base", pose()), link("footprint", "dvl", pose()))
    for parent, child in [("odom", "footprint"), ("odom", "slam_camera"), ("base", "joint")]:
        tree.add(link(parent, child, pose()), static=False)
    assert {f for f in tree.frames if tree.carries("base", f)} == {
        "footprint",
        "base",
        "dvl",
        "joint",
    }
