"""The ROS 2 node: parameters, messages and diagnostics around `wat3r_core`."""
