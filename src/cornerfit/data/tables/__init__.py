"""Tables from any library, in memory or streamed, as frames of one form."""
