"""The network architectures, one per module."""
