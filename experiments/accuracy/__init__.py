"""Do stored views cost accuracy? docs/accuracy.md gives the method and the results."""
