"""FADA's nodes and coordinator, and what passes between them."""
