"""This package makes Cam2BEV's occluded labels and projected inputs from a rig of cameras."""
