"""Audio files, bytes and arrays as one channel of samples."""
