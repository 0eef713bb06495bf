"""Directions, microphone arrays and their plane-wave responses."""
