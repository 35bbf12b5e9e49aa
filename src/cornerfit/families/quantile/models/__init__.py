"""The objectives, searches and sandwiches of Powell's estimators."""
