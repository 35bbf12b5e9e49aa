"""Categories with many levels, fitted without their dummies."""
