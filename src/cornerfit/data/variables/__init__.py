"""What each variable is, and which stored columns are functions of others."""
