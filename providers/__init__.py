"""Request in, reply out. A provider knows no benchmark and no database."""
