"""The data folders of COCO and IOHprofiler, in which a run is a log of its improvements."""
