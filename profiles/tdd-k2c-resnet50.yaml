# KITTI to Cityscapes.
base: tdd-resnet50
data:
  keep_classes: [car]
