# For classes, a frozen DINOv2-S with a trained head. For boxes, a light Faster R-CNN.
# What a profile leaves out has the value in docs/settings.md.
data: {}
