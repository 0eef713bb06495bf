"""Positions in meters from the tracks of several arrays."""
