"""The networks, their checkpoints, and the predictor that runs them in a sliding window."""
