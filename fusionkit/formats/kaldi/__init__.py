"""Kaldi data folders, and corpora made of them."""
