"""A sweep as one HTML page. Python works out what to show, and report.js draws it with Plotly."""
