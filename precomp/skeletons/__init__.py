"""Skeletons name the joints, their limbs and their mirror partners."""
