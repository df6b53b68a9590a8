"""Formats that list objects are put into COCO's form, and share the checks here."""
