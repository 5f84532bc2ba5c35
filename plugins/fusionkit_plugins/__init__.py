"""The built-in plugins of fusionkit. Each module is one entry point."""
