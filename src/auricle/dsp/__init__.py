"""Signal processing: the time base, framing, the STFT and linear algebra."""
