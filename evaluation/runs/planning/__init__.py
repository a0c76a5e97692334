"""From a request to a list of calls, and what they would cost."""
