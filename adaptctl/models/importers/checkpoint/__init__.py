"""Networks of torchvision and timm, from the weights that someone saved."""
