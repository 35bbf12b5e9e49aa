"""What a panel fit answers besides the usual."""
