"""The Tobit for entities that are seen in several periods."""
