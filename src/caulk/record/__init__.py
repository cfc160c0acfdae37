"""What a traced run did, as plain data. The tracer writes it, and the judge reads nothing else."""
