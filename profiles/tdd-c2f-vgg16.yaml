# Cityscapes to Foggy Cityscapes.
base: tdd-vgg16
data:
  keep_classes: [person, rider, car, truck, bus, train, motorcycle, bicycle]
