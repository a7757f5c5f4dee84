"""Recordings, images and calibration files. Import the module you need: some are slow to load."""
