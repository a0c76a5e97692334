"""The words, tables and charts of a report on real decisions. Its figures are those of any matched benchmark."""
