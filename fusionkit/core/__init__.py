"""What a plugin or a system file touches: the interfaces, recordings, trials and the registry.

Nothing here reads audio files, caches or starts workers, and nothing imports another folder.
"""
