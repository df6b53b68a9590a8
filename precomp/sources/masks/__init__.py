"""Label images are paired with their images and decoded here."""
