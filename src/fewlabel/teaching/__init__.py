"""Teachers and students, for either task: rounds, thresholds, and whether it helped."""
