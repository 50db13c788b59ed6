"""Labelled data as users' tools write it: one reader a format, behind `recognition`."""
