"""The views that the report and the live UI share. Python works out what to show, and assets/ draws it."""
