"""How a system is fitted to a corpus: which data each part sees, and the searches on dev."""
