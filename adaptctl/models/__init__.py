"""The classifier, its backbones and the model folder."""
