"""How settings are read and checked. Each package has its own in `settings.py`."""
