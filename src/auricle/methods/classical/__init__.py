"""Classical DOA estimators, one per module, and the peak search that they share."""
