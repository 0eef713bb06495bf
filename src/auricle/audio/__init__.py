"""Audio input from files, pipes and sound cards, and recording."""
