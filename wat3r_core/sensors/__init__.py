"""Sensor messages to samples: on the camera's clock, in the body's axes, and plausible."""
