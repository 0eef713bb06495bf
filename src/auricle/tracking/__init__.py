"""Association of candidates into tracks."""
