"""Readers, the manifest, image loading and the cache. Nothing here imports torch."""
