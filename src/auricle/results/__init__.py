"""Result types and their file formats."""
