"""Figures. Import these modules lazily: importing Matplotlib takes longer than locating a short file."""
