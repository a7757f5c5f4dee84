"""Accuracy, time and memory on rendered dives and real footage. Not installed."""
