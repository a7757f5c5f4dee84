"""Dense depth for each keyframe, and the map made of it."""
