"""The objectives and targets of the models of the mean."""
