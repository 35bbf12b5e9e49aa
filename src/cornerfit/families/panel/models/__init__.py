"""Models for entities that are seen in several periods."""
