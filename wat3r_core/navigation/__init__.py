"""From the tracker's drifting, unscaled map to one that a vehicle can steer by."""
