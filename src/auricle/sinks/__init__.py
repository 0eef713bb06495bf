"""Consumers of live frames, one module per integration."""
