# Cityscapes to BDD100K by day, which has almost no trains.
base: tdd-resnet50
data:
  keep_classes: [person, rider, car, truck, bus, motorcycle, bicycle]
  time_of_day: daytime
