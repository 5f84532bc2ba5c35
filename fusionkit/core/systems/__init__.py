"""System files: from TOML to a `System` of components, and back."""
