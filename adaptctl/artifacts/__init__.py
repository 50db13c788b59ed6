"""What is stored of a model. Nothing here imports torch."""
