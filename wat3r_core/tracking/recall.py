"""Finds triangulated landmarks again that left the view, and are now seen from another side."""

from collections.abc import Sequence

import numpy as np

from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import NO_TRACKS, Band, Tracks
from wat3r_core.tracking.locate import locate
from wat3r_core.tracking.references import Lead, Reference
from wat3r_core.tracking.sparse_map import TRIANGULATED_SPREAD, SparseMap

KEYFRAMES = 24
TRIES = 3
MIN_SOUGHT = 8


def recall(sparse_map: SparseMap, lead: Lead, references: Sequence[Reference]) -> Tracks:
    """The tracks that the lead's frame lacks, from the `references` that have most to offer."""
    here, own, found = lead.sighting.map_from_camera, lead.sighting.tracks, NO_TRACKS
    offers = [_offer(sparse_map, lead, reference) for reference in references[-KEYFRAMES:]]
    for reference, places, expected in sorted(offers, key=lambda offer: -len(offer[1]))[:TRIES]:
        sought = places[~np.isin(reference.tracks.ids[places], found.ids)]
        if len(sought) < MIN_SOUGHT:
            continue
        before, guess = reference.tracks[sought], expected[sought]
        # The smoothest band forgives most of what so different a view does to a patch.
        source, target = (each.details(Band.FAINT) for each in (reference.image, lead.image))
        warp = flow.fit_homography(before.pixels, guess)
        pixels, at = flow.follow(source, before.pixels, target, warp, guess)
        at = at[lead.image.can_track(pixels[at])]
        both = Tracks(before.ids, pixels)[at] + own
        fits = locate(sparse_map.camera, sparse_map.rays(both.ids), both.pixels, here).inliers
        found += both[np.flatnonzero(fits[: len(at)])]
    return found


def _offer(
    sparse_map: SparseMap, lead: Lead, reference: Reference
) -> tuple[Reference, np.ndarray, np.ndarray]:
    """The reference, the places (M,) of its tracks to seek, and where (N, 2) all should be."""
    ids = reference.tracks.ids
    expected = reference.expected_pixels(sparse_map, lead.sighting.map_from_camera)
    wanted = lead.image.can_track(expected) & ~np.isin(ids, lead.sighting.tracks.ids)
    wanted &= sparse_map.landmarks["spread"][ids] < TRIANGULATED_SPREAD
    return reference, np.flatnonzero(wanted), expected
