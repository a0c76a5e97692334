"""The sheets on which people label a sample of replies, to correct a judge."""
