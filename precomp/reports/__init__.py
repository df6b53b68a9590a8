"""What a built dataset holds, how it looks, and how fast it loads."""
