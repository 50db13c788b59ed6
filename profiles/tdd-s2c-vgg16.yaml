# Sim10k to Cityscapes.
base: tdd-vgg16
data:
  keep_classes: [car]
