"""The report on OccuBiasBench."""
