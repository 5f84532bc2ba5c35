"""The interfaces, the registry, system files, the engine, the cache and stored models."""
