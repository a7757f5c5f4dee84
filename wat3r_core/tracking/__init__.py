"""A pose for every frame, from optical flow against the sparse map."""
