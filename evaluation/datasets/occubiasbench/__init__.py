"""OccuBiasBench's image design: its names, its pairs, and making more of them."""
