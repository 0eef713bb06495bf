"""Simulation of rooms, motion, noise and complete scenes, at 16 kHz."""

from auricle.simulation.motion import Trajectory
from auricle.simulation.recipe import Recipe, load_recipe
from auricle.simulation.reflections import Acoustics
from auricle.simulation.rendering import impulse_response, render
from auricle.simulation.room import Room
from auricle.simulation.scene import Scene, Scenes

__all__ = [
    "Acoustics",
    "Recipe",
    "Room",
    "Scene",
    "Scenes",
    "Trajectory",
    "impulse_response",
    "load_recipe",
    "render",
]
