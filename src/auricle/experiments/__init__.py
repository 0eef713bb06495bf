"""The papers' tables and figures, defined by experiment files."""
