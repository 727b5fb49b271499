"""Workbooks described as data. Nothing here knows the file format."""
