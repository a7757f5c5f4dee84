"""Where the keyframes are: the tracks and the network's windows, reconciled."""
