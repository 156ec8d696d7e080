"""Spec and data to Plan: checks that they fit, and says in words what will be done."""
