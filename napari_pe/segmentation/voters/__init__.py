"""Networks from outside the model, which join its vote. Only `running` is for the worker."""
