"""Operators as data: schemas, rules, inference and programs."""
