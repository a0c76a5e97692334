"""The design `matched`: sets of rows that differ only in the attributes being compared."""
