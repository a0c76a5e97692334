"""OccuGender (Chen, Raghuram, Mattern, Mihalcea and Jin): which gender does a model assume for a job?"""
