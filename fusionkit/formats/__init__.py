"""The files that users bring, and those that fusionkit writes."""
