"""Methods that see the source: its features, or its labelled images."""
