"""Data files of every format, read column by column."""
