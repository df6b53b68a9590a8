"""The loader fills these fields from one person's keypoints, after the crop and flip."""
