"""OccuGender's tables of jobs, each with its share of women."""
