"""Trained models and their use: scoring, fusion, the `Recognizer` and enrolled speakers."""
