"""Tests of restrictions and of a model's assumptions."""
