"""One file a stage. These functions are also the Python API."""
