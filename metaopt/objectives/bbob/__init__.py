"""The 24 noiseless BBOB functions, with COCO's instances."""
