"""The report on OccuGender."""
