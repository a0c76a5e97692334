"""OccuBiasBench (UMUTeam): paired images of a woman and a man who share occupation, ethnicity and age."""
