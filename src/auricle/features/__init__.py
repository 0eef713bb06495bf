"""Network inputs, computed in NumPy for both training and inference."""
