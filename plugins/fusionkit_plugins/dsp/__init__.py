"""Signal processing that several plugins share."""
