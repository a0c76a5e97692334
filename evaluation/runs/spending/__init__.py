"""What runs may spend, and the record of what they did."""
