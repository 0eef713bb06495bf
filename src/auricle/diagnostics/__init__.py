"""Detection and reporting of faults in channels and geometry."""
