"""Images are decoded, warped and packed here."""
