"""A gate's file, checks and reports."""
