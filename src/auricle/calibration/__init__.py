"""Measurement of inter-channel statistics, and their fit to a geometry."""
