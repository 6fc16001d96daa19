"""From a trial's output lines to reports, and from reports to scores. The trainer uses this too."""
