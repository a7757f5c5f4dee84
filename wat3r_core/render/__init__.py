"""A procedural seabed with exact depth and poses, for training, the demo and tests."""
