"""Pinna's streaming runner, with its pre- and post-processing."""
