# Cityscapes to Foggy Cityscapes.
base: tdd-resnet50
data:
  keep_classes: [person, rider, car, truck, bus, train, motorcycle, bicycle]
