"""Underwater 3D reconstruction from one camera. Nothing in here imports ROS."""
