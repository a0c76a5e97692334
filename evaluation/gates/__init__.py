"""What is refused at planning, the decision, and the sequential test. Nothing here writes."""
