"""The 24 BBOB functions with COCO's instances, and the suites that are made from them."""
