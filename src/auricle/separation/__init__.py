"""Separation of tracked sources by spatial mixture models and beamforming."""
