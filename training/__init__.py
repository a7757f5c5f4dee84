"""Offline training. Installs as `wat3r_training`."""
